"""How to reach GitHub."""

import ssl
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import (
    BaseModel,
    HttpUrl,
    PositiveInt,
    SecretStr,
    field_validator,
)


class GitHubSettings(BaseModel, extra="forbid", frozen=True):
    app_id: PositiveInt
    private_key_file: Path
    webhook_secret: SecretStr
    api_url: HttpUrl = HttpUrl("https://api.github.com")
    ca_file: Path | None = None
    throttle_writes: bool = True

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

    @field_validator("ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        if path is None:
            return None
        try:
            ssl.create_default_context(cafile=path.expanduser())
        except (OSError, RuntimeError):
            raise ValueError("it must name a readable file of PEM certificates") from None
        return path.expanduser()
