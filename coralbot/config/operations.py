"""The status page, metrics and logs."""

from typing import Literal

from pydantic import BaseModel, Field, SecretStr


class OperationsSettings(BaseModel, extra="forbid", frozen=True):
    token: SecretStr | None = Field(
        None, min_length=16, description="Opens the status page and `/metrics`. Without it both are off."
    )
    log_format: Literal["auto", "json", "text"] = Field(
        "auto", description="`auto` writes text to a terminal, and JSON lines to anything else."
    )
    stuck_after_seconds: int = Field(
        900, ge=1, le=86_400, description="`/healthz` fails once a single job has run for this long."
    )
