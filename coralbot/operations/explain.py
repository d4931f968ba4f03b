"""The explanation of what the bot did on one pull request, read from the data folder alone."""

import re
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from coralbot.bot.messages.markdown import as_percent, one_line, shortened
from coralbot.bot.repo_config import DEFAULTS_SOURCE
from coralbot.domain import Repo, UserError
from coralbot.domain.state import CandidateRecord, Decision
from coralbot.domain.sync import RepoListing
from coralbot.domain.text import display_time
from coralbot.storage.queue import Queue, ReceivedDelivery
from coralbot.storage.queue.jobs import Job
from coralbot.storage.state import BotState
from coralbot.storage.state.suggestions import Assignment

_GITLAB_PATH = re.compile(r"/(.+?)(?:/-)?/merge_requests/(\d{1,10})(?:[/.].*)?", re.IGNORECASE)
_GITHUB_PATH = re.compile(r"/([^/]+/[^/]+)/pull/(\d{1,10})(?:[/.].*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Explanation:
    """The deliveries, jobs and decisions on record for one pull request."""

    tenant: str
    repo: Repo
    number: int
    events: list[ReceivedDelivery]
    jobs: list[Job]
    decisions: list[Decision]
    assignment: Assignment | None

    @property
    def latest_comment(self) -> Decision | None:
        return next((each for each in reversed(self.decisions) if each.comment), None)


def explain_url(url: str, queue: Queue, state: BotState) -> Explanation:
    """Explain the pull request at a URL that the operator pasted."""
    host, path, number = _parse_url(url)
    parts = path.split("/")
    # GitLab may be served under a sub-path, which a URL does not tell from a group.
    for start in range(len(parts) - 1):
        listing = queue.repos.find(host, "/".join(parts[start:]))
        decisions = state.decisions.about(listing.repo.key, number) if listing else []
        if listing and (not start or _is_served_under(parts[:start], decisions)):
            return explain_pull(listing, number, queue, state)
    raise UserError(
        f"The data folder knows no repository {one_line(path)} on {host}. "
        "Check the URL, that the bot is installed there, and that this is the bot's data folder."
    )


def explain_pull(listing: RepoListing, number: int, queue: Queue, state: BotState) -> Explanation:
    repo, jobs = listing.repo, queue.jobs.about(listing.repo.key, number)
    events, decisions = queue.deliveries.about(repo.key, number), state.decisions.about(repo.key, number)
    assignment = state.assignments.get(repo.key, number)
    return Explanation(listing.tenant, repo, number, events, jobs, decisions, assignment)


def _parse_url(url: str) -> tuple[str, str, int]:
    """Return the host, the repository's path and the number in a pull request's URL."""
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
    """Return whether the recorded URL, if there is one, starts with this sub-path."""
    start = f"/{'/'.join(prefix)}/".lower()
    return not decisions or urlsplit(decisions[-1].url).path.lower().startswith(start)


def explanation_json(explanation: Explanation) -> dict[str, Any]:
    return {
        "tenant": explanation.tenant,
        "repository": explanation.repo.name,
        "number": explanation.number,
        "experiment": explanation.assignment and explanation.assignment._asdict(),
        "events": [asdict(event) for event in explanation.events],
        "jobs": [
            {"is_failed": job.due_at is None, "attempts": job.attempts, "cause": job.cause}
            for job in explanation.jobs
        ],
        "decisions": [asdict(decision) for decision in explanation.decisions],
        "comment": explanation.latest_comment and explanation.latest_comment.comment,
    }


def explanation_lines(explanation: Explanation) -> list[str]:
    organisation = explanation.repo.name.partition("/")[0]
    lines = [
        f"{explanation.repo.name}#{explanation.number}, in the tenant {organisation} ({explanation.tenant})",
        *([assignment_text(explanation.assignment)] if explanation.assignment else []),
        "",
        "Events received:",
    ]
    events = [
        f"  {display_time(event.at, with_seconds=True)}  {event.name}  {event.id}"
        for event in explanation.events
    ]
    lines += events or ["  none on record"]
    for job in explanation.jobs:
        state = "has failed" if job.due_at is None else "is waiting"
        lines.append(f"  A job {state}: {job.cause}" if job.cause else f"  A job {state}.")
    lines += ["", "Decisions:"]
    for earlier, decision in zip([None, *explanation.decisions], explanation.decisions, strict=False):
        mode = f" ({why_silent(decision)}: nothing was written)" if decision.is_shadow else ""
        lines.append(f"  {display_time(decision.at, with_seconds=True)}{mode}")
        lines += [f"    {line}" for line in (*_outcome_lines(decision), *settings_lines(decision, earlier))]
    if not explanation.decisions:
        lines += ["  none on record", "", _next_step(explanation)]
    # Names and causes come from the forge, and must not send control codes to a terminal.
    lines = [line[: len(line) - len(line.lstrip(" "))] + one_line(line) for line in lines]
    if (latest := explanation.latest_comment) and latest.comment:
        verb = "would have been written" if latest.is_shadow else "last written"
        lines += [
            "",
            f"The comment, as {verb} at {display_time(latest.at, with_seconds=True)}:",
            latest.comment,
        ]
    return lines


def _next_step(explanation: Explanation) -> str:
    """Say what to do about a pull request that has no decision."""
    if explanation.jobs:
        return "`coralbot status` says what holds its job up."
    ask = "To get a suggestion, comment `/suggest-reviewers` on it."
    if explanation.events:
        return ask
    return f"Check the number, and run `coralbot doctor` to see whether webhooks arrive. {ask}"


def assignment_text(assignment: Assignment) -> str:
    group = "held out, so the bot writes only when a command asks" if assignment.is_held_out else "treated"
    when = display_time(assignment.at)
    return f"Experiment: {group}. Assigned at {when}, with a holdout of {assignment.share * 100:g}%."


def why_silent(decision: Decision) -> str:
    """Name the reason why a decision that `is_shadow` wrote nothing."""
    return "held out" if decision.settings and decision.settings["mode"] != "shadow" else "shadow mode"


def _outcome_lines(decision: Decision) -> list[str]:
    return [
        *(f"command: {run.name} by {run.login}: {run.outcome}" for run in decision.commands),
        *(f"reply: {shortened(run.reply)}" for run in decision.commands if run.reply),
        *([f"quiet: {decision.quiet}"] if decision.quiet else []),
        *(f"did: {action}" for action in decision.actions),
        *([f"failed: {decision.failure}"] if decision.failure else []),
        *(f"named: {_candidate_text(each)}" for each in decision.named),
        *(f"dropped: {_candidate_text(each)}" for each in decision.dropped),
        *(f"next best: {_candidate_text(each)}" for each in decision.runners_up),
    ]


def settings_lines(decision: Decision, earlier: Decision | None) -> list[str]:
    """Describe the models and settings of a decision, as far as they differ from the earlier one."""
    before = settings_lines(earlier, None) if earlier else []
    if decision.settings is None:
        return []
    sections = {name: value for name, value in decision.settings.items() if isinstance(value, dict)}
    lines = [
        f"model: {decision.model}; for labels: {decision.label_model or 'none'}",
        *_source_lines(decision, decision.settings["mode"]),
        *([f"settings are invalid: {decision.settings_problem}"] if decision.settings_problem else []),
        *(f"{name}: {_section_text(values)}" for name, values in sections.items() if _section_text(values)),
    ]
    return [line for line in lines if line not in before]


def _source_lines(decision: Decision, mode: str) -> list[str]:
    """Say what set each value that is not built in. Older decisions have only the source of the whole."""
    if decision.value_sources is None:
        return [f"settings: mode {mode}, from {decision.settings_source}"]
    names_by_source: dict[str, list[str]] = {}
    for name, source in decision.value_sources.items():
        if name != "mode":
            names_by_source.setdefault(source, []).append(name)
    return [
        f"settings: mode {mode}, from {decision.value_sources.get('mode', DEFAULTS_SOURCE)}",
        *(f"settings: {', '.join(names)}, from {source}" for source, names in names_by_source.items()),
    ]


def _section_text(section: dict[str, Any]) -> str:
    """Return a section of the settings as one line. Lists are only counted; --json has them whole."""
    shown = {
        name: f"[{len(value)} listed]" if isinstance(value, list | dict) else value
        for name, value in section.items()
        if value not in ([], {})
    }
    words = {"None": "unset", "True": "true", "False": "false"}
    return ", ".join(f"{name}={words.get(str(value), value)}" for name, value in shown.items())


def _candidate_text(each: CandidateRecord) -> str:
    chance = "" if each.probability is None else f" ({as_percent(each.probability)})"
    return f"{each.login}{chance} {each.why}"
