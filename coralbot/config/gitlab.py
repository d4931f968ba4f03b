"""How to reach GitLab."""

import re
import ssl
from pathlib import Path
from typing import Self

from pydantic import BaseModel, HttpUrl, SecretStr, field_validator, model_validator


class GitLabAccess(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """`url` has no default, so that a self-managed server's token is never sent to GitLab.com."""

    url: HttpUrl
    token: SecretStr
    ca_file: Path | None = None

    @property
    def base_url(self) -> str:
        """People give the API's address as often as the site's."""
        return str(self.url).rstrip("/").removesuffix("/api/v4")

    @field_validator("url")
    @classmethod
    def _is_only_an_address(cls, url: HttpUrl) -> HttpUrl:
        if url.username or url.password or url.query or url.fragment:
            raise ValueError("it must be the site's address alone, such as https://gitlab.example.com")
        return url

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr) -> SecretStr:
        text = token.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("it must be an access token, with no spaces or line breaks")
        return SecretStr(text)

    @field_validator("ca_file")
    @classmethod
    def _holds_certificates(cls, path: Path | None) -> Path | None:
        if path is None:
            return None
        try:
            path = path.expanduser()
            ssl.create_default_context(cafile=path)
        except (ssl.SSLError, RuntimeError):
            raise ValueError("it must name the certificate authority's certificate, a .pem file") from None
        except OSError as error:
            raise ValueError(f"the file cannot be read ({error.strerror})") from None
        return path


class GitLabSettings(GitLabAccess, frozen=True):
    webhook_secret: SecretStr | None = None
    signing_token: SecretStr | None = None
    throttle_writes: bool = True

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
        if not self.webhook_secret and not self.signing_token:
            raise ValueError("set webhook_secret, signing_token or both, or no webhook can be verified")
        return self
