"""The status page, metrics and logs."""

from pydantic import BaseModel, Field, SecretStr


class OperationsSettings(BaseModel, extra="forbid", frozen=True):
    token: SecretStr | None = Field(
        None, min_length=16, description="Opens the status page and `/metrics`. Without it both are off."
    )
