"""How to reach GitHub."""

from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import BaseModel, Field, HttpUrl, PositiveInt, SecretStr, ValidationInfo, field_validator
from pydantic_core import PydanticKnownError

from coralbot.config.certificates import CaFile
from coralbot.config.urls import ForgeUrl

PUBLIC_API_URL = "https://api.github.com"


class GitHubSettings(BaseModel, extra="forbid", frozen=True):
    app_id: PositiveInt
    """The App's id, from its settings page."""
    private_key_file: Path
    """The App's private key, a `.pem` file."""
    polling: bool = False
    """Allows a bot that GitHub cannot reach to run with no `webhook_secret`, and so with no webhook route."""
    webhook_secret: SecretStr | None = Field(None, validate_default=True)
    """The secret with which GitHub signs webhooks. Required unless `polling` is on."""
    api_url: ForgeUrl = HttpUrl(PUBLIC_API_URL)
    """`https://HOST/api/v3` for Enterprise Server, or `https://api.SUBDOMAIN.ghe.com` with data residency."""
    ca_file: CaFile | None = None
    """PEM certificates to trust in place of the public authorities."""
    throttle_writes: bool = True
    """Keeps writes within GitHub's published limits. Turn it off only on a server that has none."""

    @property
    def takes_webhooks(self) -> bool:
        return self.webhook_secret is not None

    @field_validator("webhook_secret")
    @classmethod
    def _is_not_blank(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if secret is None and not info.data.get("polling"):
            raise PydanticKnownError("missing")
        if secret is not None and not secret.get_secret_value().strip():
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
