"""A repository's own settings file, laid over the instance's defaults."""

from functools import reduce
from typing import Any

from pydantic import ValidationError

from coralbot.config.document import Document, SettingsProblem
from coralbot.config.errors import problems_in, section_names, walk
from coralbot.config.repo_settings import RepoSettings
from coralbot.config.reviewers import Mode
from coralbot.config.settings import Settings
from coralbot.domain import ForgeKind

SETTINGS_PATHS = {kind: (f".{kind}/coralbot.yml", f".{kind}/coralbot.yaml") for kind in ForgeKind}

# Credentials, and whatever shapes the models that a tenant's repositories share.
OPERATOR_ONLY: tuple[tuple[str, ...], ...] = (
    *((name,) for name in Settings.model_fields if name not in RepoSettings.model_fields),
    ("labels", "workflow_labels"),
    ("labels", "topic_labels"),
)


class InvalidRepoSettings(SettingsProblem):
    """The first fault in a repository's file. `problems` has all that were found."""

    def __init__(self, problems: list[SettingsProblem]) -> None:
        super().__init__(problems[0].problem, problems[0].line)
        self.problems = problems


def read_repo_settings(content: bytes, defaults: RepoSettings) -> RepoSettings:
    wished = _read_values(content, defaults)
    return RepoSettings.model_validate(_merged(wished.model_dump(), _kept_by_operator(wished, defaults)))


def overruled(content: bytes, defaults: RepoSettings) -> list[str]:
    """The names of the file's settings that the operator's switches keep from taking effect."""
    policies = _read_values(content, defaults), read_repo_settings(content, defaults)
    places = (
        place
        for place, _ in walk(RepoSettings)
        if len(place) <= 2 and place[-1] not in section_names(RepoSettings)
    )
    values = {".".join(place): [reduce(getattr, place, each) for each in policies] for place in places}
    return [name for name, (wished, granted) in values.items() if wished != granted]


def _read_values(content: bytes, defaults: RepoSettings) -> RepoSettings:
    """What the file asks for, before the operator's switches have their say."""
    try:
        document = Document(content)
    except SettingsProblem as problem:
        raise InvalidRepoSettings([problem]) from None
    if reserved := [place for place in OPERATOR_ONLY if document.holds(place)]:
        problem_text = "{} can be set only by the bot's operator."
        raise InvalidRepoSettings(
            [SettingsProblem(problem_text.format(".".join(at)), document.line_of(at)) for at in reserved]
        )
    inherited = defaults.model_dump(include=set(RepoSettings.model_fields))
    try:
        return RepoSettings.model_validate(
            _merged(inherited, document.without_empty(section_names(RepoSettings)))
        )
    except ValidationError as error:
        raise InvalidRepoSettings(problems_in(error, RepoSettings, document)) from None


def _kept_by_operator(wished: RepoSettings, defaults: RepoSettings) -> dict[str, Any]:
    """Overruled and not refused, so that a file stays valid while the operator tries things out."""
    kept: dict[str, Any] = {
        name: {"enabled": getattr(wished, name).enabled and getattr(defaults, name).enabled}
        for name in ("reviewers", "commands", "labels")
    }
    # Commands spend a quota that the tenant's repositories share.
    kept["commands"]["cooldown_seconds"] = max(each.commands.cooldown_seconds for each in (wished, defaults))
    if defaults.mode is Mode.SHADOW:
        kept["mode"] = Mode.SHADOW
    if not defaults.labels.in_depth_label:
        kept["labels"]["in_depth_label"] = ""
    if not defaults.labels.allow and not defaults.labels.also_allow:
        kept["labels"] |= {"allow": (), "also_allow": ()}
    return kept


def _merged(below: Any, above: Any) -> Any:
    """Mappings merge key by key. Anything else, a list included, replaces what was there."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: _merged(below.get(name), value) for name, value in above.items()}
    return above
