"""The sweep, and how long things are kept."""

from pydantic import BaseModel, Field


class WatchingSettings(BaseModel, extra="forbid", frozen=True):
    sweep_seconds: int = Field(
        600,
        ge=1,
        le=86_400,
        description="Seconds between two looks for what webhooks missed. Where none can arrive, use 60.",
    )
    purge_after_days: int = Field(
        30,
        ge=0,
        le=36_500,
        description="Days for which the data of an uninstalled tenant or a removed repository is kept.",
    )
    keep_deliveries_days: int = Field(
        14, ge=1, le=36_500, description="Days for which `coralbot explain` can list a webhook."
    )
