"""Backfill and the sweep."""

from pydantic import BaseModel


class WatchingSettings(BaseModel, extra="forbid", frozen=True):
    pass
