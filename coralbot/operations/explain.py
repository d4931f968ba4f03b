"""What happened on one pull request, from the data folder alone."""

import re
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urlsplit

from coralbot.bot.messages.markdown import as_percent, one_line, shortened
from coralbot.domain import Repo, UserError
from coralbot.domain.state import CandidateRecord, Decision
from coralbot.domain.sync import RepoListing
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue, ReceivedDelivery
from coralbot.storage.queue.jobs import Job
from coralbot.storage.state import BotState

_GITLAB_PATH = re.compile(r"/(.+?)(?:/-)?/merge_requests/(\d{1,10})(?:[/.].*)?", re.IGNORECASE)
_GITHUB_PATH = re.compile(r"/([^/]+/[^/]+)/pull/(\d{1,10})(?:[/.].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Explanation:
    tenant: str
    repo: Repo
    number: int
    events: list[ReceivedDelivery]
    jobs: list[Job]
    decisions: list[Decision]

    @property
    def latest_comment(self) -> Decision | None:
        return next((each for each in reversed(self.decisions) if each.comment), None)


def explain(url: str, data: DataFolder) -> Explanation:
    return explain_from(url, Queue.inspect(data), BotState.inspect(data))


def explain_from(url: str, queue: Queue, state: BotState) -> Explanation:
    host, path, number = _read_url(url)
    parts = path.split("/")
    # GitLab may be served under a sub-path, which a URL does not tell from a group.
    for start in range(len(parts) - 1):
        listing = queue.repos.find(host, "/".join(parts[start:]))
        decisions = state.decisions.about(listing.repo.key, number) if listing else []
        if listing and (not start or _is_served_under(parts[:start], decisions)):
            return explanation(listing, number, queue, state)
    raise UserError(
        f"The data folder knows no repository {one_line(path)} on {host}. "
        "Check --data, and that the bot is installed there and its webhooks arrive."
    )


def explanation(listing: RepoListing, number: int, queue: Queue, state: BotState) -> Explanation:
    repo, jobs = listing.repo, queue.jobs.about(listing.repo.key, number)
    events, decisions = queue.deliveries.about(repo.key, number), state.decisions.about(repo.key, number)
    return Explanation(listing.tenant, repo, number, events, jobs, decisions)


def _read_url(url: str) -> tuple[str, str, int]:
    pasted = url.strip().strip("<>").rstrip(".,;)")
    try:
        parts = urlsplit(pasted if "://" in pasted else f"//{pasted}")
    except ValueError:
        parts = urlsplit("")
    found = _GITLAB_PATH.fullmatch(unquote(parts.path)) or _GITHUB_PATH.fullmatch(unquote(parts.path))
    if not found or not parts.hostname:
        raise UserError(
            "Give the URL of a pull request or a merge request, such as "
            "https://github.com/example/shop/pull/7 or https://gitlab.com/example/shop/-/merge_requests/7."
        )
    return re.sub(r"^www\.(?=git(hub|lab)\.com$)", "", parts.hostname), found[1], int(found[2])


def _is_served_under(prefix: list[str], decisions: list[Decision]) -> bool:
    start = f"/{'/'.join(prefix)}/".lower()
    return not decisions or urlsplit(decisions[-1].url).path.lower().startswith(start)


def as_json(told: Explanation) -> dict[str, Any]:
    return {
        "tenant": told.tenant,
        "repository": told.repo.name,
        "number": told.number,
        "events": [asdict(event) for event in told.events],
        "jobs": [
            {"is_failed": job.due_at is None, "attempts": job.attempts, "cause": job.cause}
            for job in told.jobs
        ],
        "decisions": [asdict(decision) for decision in told.decisions],
        "comment": told.latest_comment and told.latest_comment.comment,
    }


def as_lines(told: Explanation) -> list[str]:
    lines = [f"{told.repo.name}#{told.number}, in the tenant {told.tenant}", "", "Events received:"]
    lines += [f"  {_time(event.at)}  {event.name}  {event.id}" for event in told.events] or [
        "  none on record"
    ]
    for job in told.jobs:
        state = "was set aside" if job.due_at is None else "is waiting"
        lines.append(f"  A job {state}: {job.cause}" if job.cause else f"  A job {state}.")
    lines += ["", "Decisions:"]
    for earlier, decision in zip([None, *told.decisions], told.decisions, strict=False):
        lines.append(f"  {_time(decision.at)}{' (shadow mode: nothing was written)' * decision.is_shadow}")
        lines += [f"    {line}" for line in (*_outcome(decision), *set_up_lines(decision, earlier))]
    if not told.decisions:
        lines.append("  none on record")
    # Names and causes come from the forge, and must not steer a terminal.
    lines = [line[: len(line) - len(line.lstrip(" "))] + one_line(line) for line in lines]
    if (latest := told.latest_comment) and latest.comment:
        verb = "would have been written" if latest.is_shadow else "last written"
        lines += ["", f"The comment, as {verb} at {_time(latest.at)}:", latest.comment]
    return lines


def _outcome(decision: Decision) -> list[str]:
    return [
        *(f"command: {run.name} by {run.login}: {run.outcome}" for run in decision.commands),
        *(f"reply: {shortened(run.reply)}" for run in decision.commands if run.reply),
        *([f"quiet: {decision.quiet}"] if decision.quiet else []),
        *(f"did: {action}" for action in decision.actions),
        *([f"failed: {decision.failure}"] if decision.failure else []),
        *(f"named: {_person(each)}" for each in decision.named),
        *(f"dropped: {_person(each)}" for each in decision.dropped),
        *(f"next best: {_person(each)}" for each in decision.runners_up),
    ]


def set_up_lines(decision: Decision, earlier: Decision | None) -> list[str]:
    """Only what differs from the decision before."""
    before = set_up_lines(earlier, None) if earlier else []
    if decision.settings is None:
        return []
    sections = {name: value for name, value in decision.settings.items() if isinstance(value, dict)}
    lines = [
        f"model: {decision.model}; for labels: {decision.label_model or 'none'}",
        f"settings: mode {decision.settings['mode']}, from {decision.settings_source}",
        *([f"settings are invalid: {decision.settings_problem}"] if decision.settings_problem else []),
        *(f"{name}: {_values(values)}" for name, values in sections.items() if _values(values)),
    ]
    return [line for line in lines if line not in before]


def _values(section: dict[str, Any]) -> str:
    """Lists can be long, and --json has them whole."""
    shown = {
        name: f"[{len(value)} listed]" if isinstance(value, list | dict) else value
        for name, value in section.items()
        if value not in ([], {})
    }
    return ", ".join(
        f"{name}={str(value).lower() if isinstance(value, bool) else value}" for name, value in shown.items()
    )


def _person(each: CandidateRecord) -> str:
    figure = "" if each.probability is None else f" ({as_percent(each.probability)})"
    return f"{each.login}{figure} {each.why}"


def _time(at: int) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
