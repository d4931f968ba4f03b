"""The opt-in survey."""

from pydantic import BaseModel, Field


class SurveySettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = Field(False, description="Whether people may opt in to the survey, and are asked.")
