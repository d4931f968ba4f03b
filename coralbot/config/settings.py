"""The whole of the settings, and loading them from coralbot.yaml and CORALBOT_* variables."""

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from coralbot.config.document import Document, SettingsProblem
from coralbot.config.errors import ENV_PREFIX, format_problems, problems_in, section_names, unknown_name
from coralbot.config.forges import GitHubSettings, GitLabSettings
from coralbot.config.labels import LabelSettings
from coralbot.config.operator import AccountSettings, OperationsSettings, SurveySettings, WatchingSettings
from coralbot.config.reviewers import (
    CommandSettings,
    ExperimentSettings,
    IgnoreSettings,
    Mode,
    ReviewerSettings,
)
from coralbot.config.training import TrainingSettings
from coralbot.domain import UserError
from coralbot.domain.accounts import RepoRules

SETTINGS_FILE = Path("coralbot.yaml")


class RepoSettings(BaseModel, extra="forbid", frozen=True):
    """The settings that a repository may choose for itself."""

    mode: Mode = Mode.COMMENT
    """`shadow` decides and writes nothing, `command` comments only when asked, `comment` posts
    suggestions, and `request` also requests the reviews."""
    ignore: IgnoreSettings = IgnoreSettings()
    """What the bot ignores."""
    reviewers: ReviewerSettings = ReviewerSettings()
    """Who is suggested as a reviewer."""
    commands: CommandSettings = CommandSettings()
    """Commands in comments."""
    labels: LabelSettings = LabelSettings()
    """Which labels are shown and [applied](labelling.md). Their names ignore letter case."""
    experiment: ExperimentSettings = ExperimentSettings()
    """A [holdout](rollout.md#measure-the-effect-with-a-holdout), which shows whether the bot helps."""

    @property
    def rules(self) -> RepoRules:
        return RepoRules(self.ignore.base_branches, self.ignore.head_branches, self.reviewers.outsiders)


class LocalSettings(BaseSettings, RepoSettings, frozen=True):  # type: ignore[misc]
    """The sections that need no credentials."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid"
    )

    accounts: AccountSettings = AccountSettings.model_validate({})
    """[Bots and coding agents](graph.md#who-counts)."""
    watching: WatchingSettings = WatchingSettings.model_validate({})
    """The sweep for missed events, and how long things are kept."""
    training: TrainingSettings = TrainingSettings.model_validate({})
    """Scheduled [training](training.md)."""
    survey: SurveySettings = SurveySettings.model_validate({})
    """The opt-in [survey](survey.md)."""
    operations: OperationsSettings = OperationsSettings.model_validate({})
    """The [status page, metrics and logs](operations.md)."""

    @property
    def policy(self) -> RepoSettings:
        """The operator's defaults, for a repository with no file of its own."""
        return RepoSettings(**{name: getattr(self, name) for name in RepoSettings.model_fields})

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
    return settings
