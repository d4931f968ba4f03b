"""A repository's own settings file, merged over the operator's defaults."""

from typing import Any

from pydantic import ValidationError

from coralbot.config.document import Document, SettingsProblem
from coralbot.config.errors import problems_in, section_names
from coralbot.config.reviewers import Mode
from coralbot.config.settings import (
    SHARED_BY_REPOSITORIES,
    RepoSettings,
    ResolvedSettings,
    Settings,
    by_dotted_name,
    merged,
)
from coralbot.domain import ForgeKind

BUILT_IN = "the built-in defaults"
SETTINGS_PATHS = {kind: (f".{kind}/coralbot.yml", f".{kind}/coralbot.yaml") for kind in ForgeKind}

OPERATOR_ONLY: tuple[tuple[str, ...], ...] = (
    *((name,) for name in Settings.model_fields if name not in RepoSettings.model_fields),
    *SHARED_BY_REPOSITORIES,
)


class InvalidRepoSettings(SettingsProblem):
    """The first fault in a repository's file. `problems` has all that were found."""

    def __init__(self, problems: list[SettingsProblem]) -> None:
        super().__init__(problems[0].problem, problems[0].line)
        self.problems = problems


def read_repo_settings(content: bytes, defaults: RepoSettings) -> RepoSettings:
    """Return the settings in effect for a repository with this file."""
    requested = _read_values(content, defaults)
    return RepoSettings.model_validate(
        merged(requested.model_dump(), _operator_overrides(requested, defaults))
    )


def overruled(content: bytes, defaults: RepoSettings) -> list[str]:
    """Return the names of the file's settings that the operator's settings overrule."""
    requested, effective = (
        by_dotted_name(read(content, defaults).model_dump()) for read in (_read_values, read_repo_settings)
    )
    return [name for name in requested if requested[name] != effective[name]]


def with_repo_file(operators: ResolvedSettings, content: bytes, source: str) -> ResolvedSettings:
    """Apply a repository's file over the operator's settings for it, and note what it set."""
    settings = read_repo_settings(content, operators.settings)
    written = by_dotted_name(Document(content).without_empty(section_names(RepoSettings)))
    limits = {
        name: f"{operators.sources.get(name, BUILT_IN)}, which overrules {source}"
        for name in overruled(content, operators.settings)
    }
    return ResolvedSettings(settings, operators.sources | dict.fromkeys(written, source) | limits)


def _read_values(content: bytes, defaults: RepoSettings) -> RepoSettings:
    """Return the settings that the file asks for, before the operator's overrides."""
    try:
        document = Document(content)
    except SettingsProblem as problem:
        raise InvalidRepoSettings([problem]) from None
    if reserved := [path for path in OPERATOR_ONLY if document.holds(path)]:
        problem_text = "{} can be set only by the bot's operator."
        raise InvalidRepoSettings(
            [SettingsProblem(problem_text.format(".".join(at)), document.line_of(at)) for at in reserved]
        )
    inherited = defaults.model_dump(include=set(RepoSettings.model_fields))
    try:
        return RepoSettings.model_validate(
            merged(inherited, document.without_empty(section_names(RepoSettings)))
        )
    except ValidationError as error:
        raise InvalidRepoSettings(problems_in(error, RepoSettings, document)) from None


def _operator_overrides(requested: RepoSettings, defaults: RepoSettings) -> dict[str, Any]:
    """Return the values that a repository cannot loosen. They override, so that its file stays valid."""
    overrides: dict[str, Any] = {
        name: {"enabled": getattr(requested, name).enabled and getattr(defaults, name).enabled}
        for name in ("reviewers", "commands", "labels")
    }
    # Commands spend a quota that the tenant's repositories share.
    overrides["commands"]["cooldown_seconds"] = max(
        each.commands.cooldown_seconds for each in (requested, defaults)
    )
    if defaults.mode is Mode.SHADOW:
        overrides["mode"] = Mode.SHADOW
    if not defaults.labels.in_depth_label:
        overrides["labels"]["in_depth_label"] = ""
    if not defaults.labels.allow and not defaults.labels.also_allow:
        overrides["labels"] |= {"allow": (), "also_allow": ()}
    return overrides
