"""Settings: coralbot.yaml, overridden by CORALBOT_* variables. No message here repeats a value."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import BaseModel, Field, HttpUrl, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from coralbot.domain import UserError
from coralbot.domain.balance import DEFAULT_STRENGTH

SETTINGS_FILE = Path("coralbot.yaml")
ENV_PREFIX = "CORALBOT_"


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


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    github: GitHubSettings
    reviewers: ReviewerSettings = ReviewerSettings()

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


def load_settings(path: Path = SETTINGS_FILE) -> Settings:
    written = _read_file(path) if path.exists() else {}
    # An empty section lets each missing setting be named.
    written |= {section: written.get(section) or {} for section in Settings.model_fields}
    try:
        return Settings(**written)
    except ValidationError as error:
        problems = "".join(f"\n  {_describe(problem)}" for problem in error.errors())
        raise UserError(f"Fix these settings, in {path} or the environment:{problems}") from None
    except SettingsError:
        sections = " and ".join(ENV_PREFIX + section.upper() for section in Settings.model_fields)
        raise UserError(f"Unset {sections}. Each setting has a variable of its own.") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps every value as text, so that a secret such as 0123 or "no" stays as typed.
        written = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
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
        case "model_type":
            return f"{name} must hold indented `name: value` lines."
        case _:
            return f"{name}: {problem['msg'].removeprefix('Value error, ')}."
