"""Settings: coralbot.yaml, overridden by CORALBOT_* variables. No message here repeats a value."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import (
    ValidationError,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from coralbot.config.github import GitHubSettings
from coralbot.config.gitlab import GitLabSettings
from coralbot.config.labels import LabelSettings
from coralbot.config.policy import Policy
from coralbot.config.training import TrainingSettings
from coralbot.config.watching import WatchingSettings
from coralbot.domain import UserError

SETTINGS_FILE = Path("coralbot.yaml")
ENV_PREFIX = "CORALBOT_"


class LocalSettings(BaseSettings, Policy):
    """The sections that need no credentials."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    watching: WatchingSettings = WatchingSettings()
    training: TrainingSettings = TrainingSettings()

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


class Settings(LocalSettings):
    github: GitHubSettings | None = None
    gitlab: GitLabSettings | None = None


_Shape = TypeVar("_Shape", bound=LocalSettings)


def load_settings(path: Path = SETTINGS_FILE) -> Settings:
    return _load(Settings, path)


def load_local_settings(path: Path = SETTINGS_FILE) -> LocalSettings:
    """For commands that never call a forge, and may run where its key is absent."""
    return _load(LocalSettings, path)


def load_label_settings(path: Path = SETTINGS_FILE) -> LabelSettings:
    return load_local_settings(path).labels


def _load(shape: type[_Shape], path: Path) -> _Shape:
    written = _read_file(path) if path.exists() else {}
    unknown = {name: value for name, value in written.items() if name not in Settings.model_fields}
    # An empty section lets each missing setting be named.
    given: dict[str, Any] = {name: written[name] for name in shape.model_fields if written.get(name)}
    try:
        return shape(**given, **unknown)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise UserError(f"Fix these settings, in {path} or the environment:{problems}") from None
    except SettingsError:
        sections = ", ".join(ENV_PREFIX + section.upper() for section in shape.model_fields)
        raise UserError(
            f"Each setting has a variable of its own, so unset {sections}. "
            'Write a list or a mapping in a variable as JSON: ["a", "b"].'
        ) from None


class _Loader(yaml.BaseLoader):
    """Keeps every value as text, so that a secret such as 0123 or "no" stays as typed."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in names[:place]:
                line = key.start_mark.line + 1
                raise UserError(
                    f"Line {line} of {SETTINGS_FILE} repeats a name, which would hide the first. Merge them."
                )
        return super().construct_mapping(node, deep)


def _read_file(path: Path) -> dict[str, Any]:
    try:
        written = yaml.load(path.read_bytes(), _Loader) or {}
    except yaml.MarkedYAMLError as error:
        where = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{path} is not valid YAML{where}. Indent with spaces, and quote values that hold punctuation."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not plain text. Save it as UTF-8.") from None
    if not isinstance(written, dict):
        raise UserError(f"{path} must hold `name: value` lines under `github:`.")
    return written


def _describe(problem: Mapping[str, Any]) -> str:
    # A line that lacks its space, "webhook_secret:abc", can turn the value into part of the name.
    parts = [re.sub(r"[:=].*", "...", str(part), flags=re.DOTALL) for part in problem["loc"]]
    name = ".".join(parts)
    match problem["type"]:
        case "missing":
            return f"{name} is missing. Set it in the file, or as {ENV_PREFIX}{'__'.join(parts).upper()}."
        case "extra_forbidden":
            section: Any = Settings if len(parts) == 1 else Settings.model_fields[parts[0]].annotation
            return f"{name} is not a setting. The names here are: {', '.join(section.model_fields)}."
        case "model_type" | "dict_type":
            return f"{name} must hold indented `name: value` lines."
        case "tuple_type":
            return f'{name} must be a list, such as ["a", "b"], or [] for none.'
        case _:
            return f"{name}: {problem['msg'].removeprefix('Value error, ')}."
