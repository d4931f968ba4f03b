"""How to reach GitLab."""

from pathlib import Path

from pydantic import BaseModel, HttpUrl, SecretStr


class GitLabSettings(BaseModel, extra="forbid", frozen=True):
    url: HttpUrl
    token: SecretStr
    webhook_secret: SecretStr | None = None
    signing_token: SecretStr | None = None
    ca_file: Path | None = None
    throttle_writes: bool = True
