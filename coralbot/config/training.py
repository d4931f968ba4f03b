"""Scheduled training."""

from pydantic import BaseModel


class TrainingSettings(BaseModel, extra="forbid", frozen=True):
    pass
