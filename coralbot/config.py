"""Settings: coralbot.yaml, overridden by CORALBOT_* variables. No message here repeats a value."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import yaml
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from coralbot.domain import UserError
from coralbot.domain.balance import DEFAULT_STRENGTH

SETTINGS_FILE = Path("coralbot.yaml")
ENV_PREFIX = "CORALBOT_"

# Authors write the text that the model reads, and other labels may start a merge or a build.
TOPICAL_LABELS = (
    *(f"{group}{mark}*" for group in ("area", "component", "kind", "topic", "type") for mark in "/:"),
    *("t-*", "bug", "docs", "documentation", "enhancement", "feature", "performance", "refactoring"),
)
_SOUNDS_LIKE_AN_ORDER = re.compile(
    r"(?<![a-z])(?:(?:auto)?merge|deploy|release|publish|(?:re)?run|trigger|ci"
    r"|skip|force|bypass|override|not?)(?![a-z])",
    re.IGNORECASE,
)

# A name copied from a web page may hold no-break spaces.
_PLAIN_SPACES = AfterValidator(lambda text: " ".join(text.split()))
_Name = Annotated[str, Field(min_length=1), _PLAIN_SPACES]
_Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


class GitHubSettings(BaseModel, extra="forbid", frozen=True):
    app_id: PositiveInt
    private_key_file: Path
    webhook_secret: SecretStr
    api_url: HttpUrl = HttpUrl("https://api.github.com")

    @field_validator("webhook_secret")
    @classmethod
    def _is_not_blank(cls, secret: SecretStr) -> SecretStr:
        if not secret.get_secret_value().strip():
            raise ValueError("it is blank, so anyone could sign a webhook")
        return secret

    @field_validator("private_key_file")
    @classmethod
    def _holds_a_key(cls, path: Path) -> Path:
        try:
            path = path.expanduser()
            key = load_pem_private_key(path.read_bytes(), password=None)
        except OSError as error:
            raise ValueError(f"the file cannot be read ({error.strerror})") from None
        except (ValueError, TypeError, RuntimeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, RSAPrivateKey):
            raise ValueError("it must name the App's private key, a .pem file with no passphrase")
        return path


class ReviewerSettings(BaseModel, extra="forbid", frozen=True):
    load_balancing: float = Field(default=DEFAULT_STRENGTH, ge=0, allow_inf_nan=False)


class LabelSettings(BaseModel, extra="forbid", frozen=True):
    """Names ignore letter case. An empty label name switches that label off."""

    enabled: bool = True
    show_threshold: _Probability = 0.5
    tag_threshold: _Probability = 0.8
    allow: tuple[_Name, ...] = TOPICAL_LABELS
    also_allow: tuple[_Name, ...] = ()
    in_depth_label: Annotated[str, Field(max_length=50), _PLAIN_SPACES] = "review/in-depth"
    in_depth_threshold: _Probability = 0.7
    light_labels: dict[_Name, _Name] = {}
    light_threshold: _Probability = 0.3
    workflow_labels: tuple[_Name, ...] = ()
    topic_labels: tuple[_Name, ...] = ()

    @field_validator("in_depth_label")
    @classmethod
    def _is_a_name_or_off(cls, name: str) -> str:
        # The file is read as text, and nobody means to create a label called "null".
        return "" if name.lower() in ("~", "null", "none", "false", "no", "off") else name

    @field_validator("light_labels")
    @classmethod
    def _is_keyed_by_repository(cls, labels: dict[str, str]) -> dict[str, str]:
        if not all("/" in repo for repo in labels):
            raise ValueError("each line must be `owner/repository: label`")
        return {repo.casefold(): name for repo, name in labels.items()}

    @model_validator(mode="after")
    def _keeps_the_opposites_apart(self) -> Self:
        if self.light_labels and self.light_threshold >= self.in_depth_threshold:
            raise ValueError("light_threshold must be below in_depth_threshold")
        return self

    @property
    def not_tags(self) -> tuple[str, ...]:
        """Labels that are never learned, shown or applied as tags."""
        return (*self.workflow_labels, *filter(None, [self.in_depth_label]), *self.light_labels.values())

    def is_tag(self, name: str) -> bool:
        return name.casefold() not in map(str.casefold, self.not_tags)

    def allows(self, name: str) -> bool:
        """A wildcard in `allow` passes over a name that sounds like an order, such as `type: run-ci`."""
        broad = [each for each in self.allow if "*" not in each or not _SOUNDS_LIKE_AN_ORDER.search(name)]
        # Only * is special, since names such as "[Type] Bug" are common.
        patterns = (".*".join(map(re.escape, each.split("*"))) for each in (*broad, *self.also_allow))
        return any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in patterns)

    def light_label(self, repo: str) -> str:
        return self.light_labels.get(repo.casefold(), "")


class _Sections(BaseSettings):
    """The sections that need no credentials."""

    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    reviewers: ReviewerSettings = ReviewerSettings()
    labels: LabelSettings = LabelSettings()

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


class Settings(_Sections):
    github: GitHubSettings


_Shape = TypeVar("_Shape", bound=_Sections)


def load_settings(path: Path = SETTINGS_FILE) -> Settings:
    return _load(Settings, path)


def load_label_settings(path: Path = SETTINGS_FILE) -> LabelSettings:
    """For commands that never call a forge, and may run where its key is absent."""
    return _load(_Sections, path).labels


def _load(shape: type[_Shape], path: Path) -> _Shape:
    written = _read_file(path) if path.exists() else {}
    unknown = {name: value for name, value in written.items() if name not in Settings.model_fields}
    # An empty section lets each missing setting be named.
    given: dict[str, Any] = {section: written.get(section) or {} for section in shape.model_fields}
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
