"""The settings for reaching GitHub and GitLab."""

import re
from pathlib import Path
from typing import Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from coralbot.config.field_types import CaFile, ForgeUrl

PUBLIC_API_URL = "https://api.github.com"


class GitHubSettings(BaseModel, extra="forbid", frozen=True):
    """The GitHub App's credentials and address."""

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


class GitLabAccess(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """A GitLab address and token.

    `url` has no default, so that a self-managed server's token is never sent to GitLab.com.
    """

    url: ForgeUrl
    """The site's address, with any sub-path: `https://gitlab.com` or `https://example.com/git`."""
    token: SecretStr
    """An access token of the bot's account, with the scope `api` or with fine-grained permissions."""
    ca_file: CaFile | None = None
    """PEM certificates to trust in place of the public authorities."""

    @property
    def base_url(self) -> str:
        """The site's address, even where the API's was given."""
        return str(self.url).rstrip("/").removesuffix("/api/v4")

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        text = token.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("it must be an access token, with no spaces or line breaks")
        return SecretStr(text)


class GitLabSettings(GitLabAccess, frozen=True):
    """The bot's access to GitLab, and the secrets that verify its webhooks."""

    webhook_secret: SecretStr | None = None
    """The hooks' secret token. This or `signing_token` is required unless `polling` is on."""
    signing_token: SecretStr | None = None
    """The hooks' signing token (GitLab 19.0 and later), from `whsec_` onwards."""
    polling: bool = False
    """Allows a bot that GitLab cannot reach to run with neither token, and so with no webhook route."""
    throttle_writes: bool = True
    """Keeps writes within GitLab.com's limit on notes. Turn it off only on a server that has none."""

    @property
    def takes_webhooks(self) -> bool:
        return bool(self.webhook_secret or self.signing_token)

    @field_validator("webhook_secret", "signing_token")
    @classmethod
    def _is_not_blank(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is None:
            return None
        if not (text := secret.get_secret_value().strip()):
            raise ValueError("it is blank, so anyone could send a webhook")
        return SecretStr(text)

    @field_validator("signing_token")
    @classmethod
    def _is_a_signing_token(cls, token: SecretStr | None) -> SecretStr | None:
        key = r"(?:[A-Za-z0-9+/]{4}){4,}(?:[A-Za-z0-9+/]{2,3}={0,2})?"
        if token and not re.fullmatch(f"whsec_{key}", token.get_secret_value()):
            raise ValueError("it must be the whole token as GitLab shows it, from whsec_ onwards")
        return token

    @model_validator(mode="after")
    def _can_verify_webhooks(self) -> Self:
        if not (self.takes_webhooks or self.polling):
            raise ValueError("set webhook_secret, signing_token or both, or turn polling on to need neither")
        return self
