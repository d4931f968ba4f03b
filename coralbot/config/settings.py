"""The whole of the settings, and loading them in layers from coralbot.yaml and CORALBOT_* variables."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, PrivateAttr, ValidationError, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from coralbot.config.document import Document, SettingsProblem, is_empty
from coralbot.config.errors import ENV_PREFIX, format_problems, problems_in, section_names, unknown_name
from coralbot.config.forges import GitHubSettings, GitLabSettings
from coralbot.config.labels import LabelSettings
from coralbot.config.operator import AccountSettings, OperationsSettings, SurveySettings, WatchingSettings
from coralbot.config.reviewers import (
    OFF,
    CommandSettings,
    ExperimentSettings,
    FollowUpSettings,
    IgnoreSettings,
    Mode,
    ReviewerSettings,
    seconds_in,
)
from coralbot.config.training import TrainingSettings
from coralbot.domain import UserError
from coralbot.domain.accounts import RepoRules, name_matches

SETTINGS_FILE = Path("coralbot.yaml")
# These shape the models that a tenant's repositories share.
SHARED_BY_REPOSITORIES = (("labels", "workflow_labels"), ("labels", "topic_labels"))
_REPOSITORY_PATTERN = re.compile(r"\*[\w.+*-]*|[\w.+*-]+(/[\w.+*-]+)+")


def merged(below: Any, above: Any) -> Any:
    """Merge mappings key by key. Anything else, a list included, replaces what was there."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: merged(below.get(name), value) for name, value in above.items()}
    return above


def by_dotted_name(values: dict[str, Any]) -> dict[str, Any]:
    """Flatten sections of settings, so that each value has a name such as `reviewers.count`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_section = isinstance(value, dict)
        flat |= {f"{name}.{inner}": each for inner, each in value.items()} if is_section else {name: value}
    return flat


def matching_patterns(repo_name: str, patterns: Iterable[str]) -> list[str]:
    """Return the patterns that match, in the order in which they apply.

    That is the file's order, except that `acme/*` comes before any pattern that it includes.
    """
    ordered: list[str] = []
    for pattern in (each for each in patterns if name_matches(repo_name, each)):
        narrower = (index for index, earlier in enumerate(ordered) if name_matches(earlier, pattern))
        ordered.insert(next(narrower, len(ordered)), pattern)
    return ordered


class RepoSettings(BaseModel, extra="forbid", frozen=True):
    """The settings that a repository may choose for itself."""

    mode: Mode = Mode.COMMENT
    """`shadow` decides and writes nothing, `command` comments only when asked, `comment` posts
    suggestions, and `request` also [requests a review and follows up](suggestions.md#review-requests)."""
    ignore: IgnoreSettings = IgnoreSettings()
    """What the bot ignores."""
    reviewers: ReviewerSettings = ReviewerSettings()
    """Who is suggested as a reviewer."""
    follow_up: FollowUpSettings = FollowUpSettings()
    """What happens when a [review does not come](suggestions.md#reminders)."""
    commands: CommandSettings = CommandSettings()
    """Commands in comments."""
    labels: LabelSettings = LabelSettings()
    """Which labels are shown and [applied](labels.md). Their names ignore letter case."""
    experiment: ExperimentSettings = ExperimentSettings()
    """A [holdout](rollout.md#measure-the-effect-with-a-holdout), which shows whether the bot helps."""

    @property
    def remind_seconds(self) -> int | None:
        return seconds_in(self.follow_up.remind_after or ("1d" if self.mode is Mode.REQUEST else OFF))

    @property
    def add_seconds(self) -> int | None:
        return seconds_in(self.follow_up.add_after or ("3d" if self.mode is Mode.REQUEST else OFF))

    @property
    def rules(self) -> RepoRules:
        return RepoRules(self.ignore.base_branches, self.ignore.head_branches, self.reviewers.outsiders)


@dataclass(frozen=True)
class ResolvedSettings:
    """A repository's settings. `sources` says what set each, by its dotted name, unless it is built in."""

    settings: RepoSettings
    sources: dict[str, str]


class LocalSettings(BaseSettings, RepoSettings, frozen=True):  # type: ignore[misc]
    """The sections that need no credentials."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid"
    )

    repositories: dict[str, dict[str, Any]] = {}
    """For each pattern such as `acme/pilot-*`, the [settings of those repositories](rollout.md#pilots)."""
    accounts: AccountSettings = AccountSettings()
    """[Bots and coding agents](models.md)."""
    watching: WatchingSettings = WatchingSettings()
    """The sweep for missed events, and how long things are kept."""
    training: TrainingSettings = TrainingSettings()
    """Scheduled [training](training.md)."""
    survey: SurveySettings = SurveySettings()
    """The opt-in [survey](for-developers.md#the-survey)."""
    operations: OperationsSettings = OperationsSettings()
    """The [status page, metrics and logs](operations.md)."""

    _path: Path = PrivateAttr(SETTINGS_FILE)

    @field_validator("repositories", mode="before")
    @classmethod
    def _drop_empty_sections(cls, entries: Any) -> Any:
        def filled(entry: Any) -> Any:
            if not isinstance(entry, dict):
                return {} if is_empty(entry) else entry
            sections = section_names(RepoSettings)
            return {name: each for name, each in entry.items() if not (name in sections and is_empty(each))}

        if not isinstance(entries, dict):
            return {} if is_empty(entries) else entries
        return {pattern: filled(entry) for pattern, entry in entries.items()}

    @property
    def policy(self) -> RepoSettings:
        """The instance's defaults, before `repositories` and a repository's own file."""
        return RepoSettings(**{name: getattr(self, name) for name in RepoSettings.model_fields})

    @property
    def shared_labels(self) -> LabelSettings:
        """The settings of the label model, which is in use if any repository may have labels."""
        entries = (self.for_repository(pattern).settings for pattern in self.repositories)
        is_enabled = any(each.labels.enabled for each in (self, *entries))
        return self.labels.model_copy(update={"enabled": is_enabled})

    def instance_defaults(self) -> ResolvedSettings:
        names = by_dotted_name(self.model_dump(include=set(RepoSettings.model_fields), exclude_unset=True))
        return ResolvedSettings(self.policy, {name: _instance_source(name, self._path) for name in names})

    def for_repository(self, name: str) -> ResolvedSettings:
        """Return the instance's defaults, with every entry of `repositories` that matches over them."""
        values, sources = self.policy.model_dump(), self.instance_defaults().sources
        patterns = matching_patterns(name, self.repositories)
        for pattern in patterns:
            values = merged(values, self.repositories[pattern])
            sources |= dict.fromkeys(by_dotted_name(self.repositories[pattern]), f"repositories: {pattern}")
        try:
            return ResolvedSettings(RepoSettings.model_validate(values), sources)
        except ValidationError as error:
            # Entries that overlap only in part first meet here.
            heading = f"In repositories, {' and '.join(patterns)} conflict for {name}"
            raise UserError(
                format_problems(heading, problems_in(error, RepoSettings, Document(b"")))
            ) from None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


class Settings(LocalSettings, frozen=True):  # type: ignore[misc]
    """All of the operator's settings, including the forges' credentials."""

    github: GitHubSettings | None = None
    """The [GitHub App](github.md). Leave it out to serve GitLab alone."""
    gitlab: GitLabSettings | None = None
    """The [GitLab account](gitlab.md). Leave it out to serve GitHub alone."""


def _instance_source(name: str, path: Path) -> str:
    variables = {variable.upper() for variable, value in os.environ.items() if value}
    section = name.partition(".")[0]
    spellings = (f"{ENV_PREFIX}{each.upper()}" for each in (name.replace(".", "__"), section))
    return next((each for each in spellings if each in variables), str(path))


_Model = TypeVar("_Model", bound=LocalSettings)


def load_settings(path: Path = SETTINGS_FILE) -> Settings:
    return _load(Settings, path)


def load_local_settings(path: Path = SETTINGS_FILE) -> LocalSettings:
    """Load all but the forges' sections, for commands that may run where the credentials are absent."""
    return _load(LocalSettings, path)


def load_label_settings(path: Path = SETTINGS_FILE) -> LabelSettings:
    return load_local_settings(path).labels


def _load(model: type[_Model], path: Path) -> _Model:
    try:
        document = Document(path.read_bytes() if path.exists() else b"")
    except SettingsProblem as problem:
        raise UserError(format_problems(f"Fix {path}", [problem])) from None
    written = document.without_empty(section_names(Settings))
    # Unknown names are not passed on, since BaseSettings takes some, such as _env_file, as options.
    problems = [
        unknown_name(name, Settings, document) for name in written if name not in Settings.model_fields
    ]
    try:
        settings = model(**{name: value for name, value in written.items() if name in model.model_fields})
        problems += sorted(_problems_in_repositories(settings, document), key=lambda each: each.line or 0)
    except ValidationError as error:
        problems += problems_in(error, Settings, document)
    except SettingsError:
        sections = ", ".join(ENV_PREFIX + section.upper() for section in section_names(model))
        raise UserError(
            f"Each setting has a variable of its own, so unset {sections}. "
            'Write a list or a mapping in a variable as JSON: ["a", "b"].'
        ) from None
    if problems:
        raise UserError(format_problems(f"Fix these settings, in {path} or the environment", problems))
    settings._path = path  # type: ignore[misc]
    return settings


def _problems_in_repositories(settings: LocalSettings, document: Document) -> Iterator[SettingsProblem]:
    """Check each entry as it will be used: over the defaults, and over the valid entries that include it."""
    entries, invalid = settings.repositories, set()
    broadest_first = sorted(entries, key=lambda pattern: len(matching_patterns(pattern, entries)))
    for pattern in broadest_first:
        parent = ("repositories", pattern)
        if not _REPOSITORY_PATTERN.fullmatch(pattern):
            text = "Each name in repositories must be owner/repository, where * stands for any text."
            yield SettingsProblem(text, document.line_of(parent))
        for path in SHARED_BY_REPOSITORIES:
            if (name := ".".join(path)) in by_dotted_name(entries[pattern]):
                text = f"{name} holds for all repositories, so set it outside repositories."
                yield SettingsProblem(text, document.line_of((*parent, *path)))
        layers = (entries[each] for each in matching_patterns(pattern, entries) if each not in invalid)
        try:
            RepoSettings.model_validate(reduce(merged, layers, settings.policy.model_dump()))
        except ValidationError as error:
            invalid.add(pattern)
            for each in problems_in(error, RepoSettings, document, parent):
                yield SettingsProblem(f"In repositories, {each.problem}", each.line)
