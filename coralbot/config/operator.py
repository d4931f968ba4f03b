"""The operator's settings for accounts, the sweep, the survey and operations."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, SecretStr

from coralbot.config.field_types import Name
from coralbot.domain.accounts import AccountRules

# GitHub's REST API gives some agents a short login, such as Copilot, and its GraphQL API the app's name.
KNOWN_AGENTS = (
    "amazon-q-developer[bot]",
    "anthropic-code-agent[bot]",
    "chatgpt-codex-connector[bot]",
    "claude[bot]",
    "codegen-sh[bot]",
    "codex[bot]",
    "copilot[bot]",
    "copilot-swe-agent[bot]",
    "cursor[bot]",
    "devin-ai-integration[bot]",
    "duo-developer",
    "duo-developer-*",
    "google-labs-jules[bot]",
    "kiro-agent[bot]",
    "openai-code-agent[bot]",
    "opencode-agent[bot]",
    "openhands-agent",
)


def _account(text: str) -> str:
    if not re.fullmatch(r"@?[^\s,;@]+(@[^\s,;@]+)?", text):
        raise ValueError("each item must be one login or email address")
    return text.removeprefix("@").casefold()


AccountPattern = Annotated[Name, AfterValidator(_account)]


class AccountSettings(BaseModel, extra="forbid", frozen=True):
    bots: tuple[AccountPattern, ...] = ()
    """Logins that are bots, although the forge calls them people. `*` stands for any text."""
    agents: tuple[AccountPattern, ...] = KNOWN_AGENTS
    """Bots whose pull requests are real work. The first human assignee takes the author's place."""

    @property
    def rules(self) -> AccountRules:
        return AccountRules(self.bots, self.agents)


class WatchingSettings(BaseModel, extra="forbid", frozen=True):
    sweep_seconds: int = Field(default=600, ge=1, le=86_400)
    """Seconds between sweeps for what webhooks missed. Where none can arrive, use 60."""
    purge_after_days: int = Field(default=30, ge=0, le=36_500)
    """Days for which the data of an uninstalled tenant or a removed repository is kept."""
    keep_deliveries_days: int = Field(default=14, ge=1, le=36_500)
    """Days for which `coralbot explain` can list a webhook."""


class SurveySettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = False
    """Whether people may opt in to the survey, and are asked."""


class OperationsSettings(BaseModel, extra="forbid", frozen=True):
    token: SecretStr | None = Field(default=None, min_length=16)
    """Opens the status page and `/metrics`. Without it both are off."""
    log_format: Literal["auto", "json", "text"] = "auto"
    """`auto` writes text to a terminal, and JSON lines to anything else."""
    stuck_after_seconds: int = Field(default=900, ge=1, le=86_400)
    """`/healthz` fails once a single job has run for this long."""
