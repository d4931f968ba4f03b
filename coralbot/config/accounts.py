"""Which accounts are robots, and which are coding agents."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel

from coralbot.config.texts import Name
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
    """Logins that are robots, although the forge calls them people. `*` stands for any text."""
    agents: tuple[AccountPattern, ...] = KNOWN_AGENTS
    """Bots whose pull requests are real work. The first human assignee takes the author's place."""

    @property
    def rules(self) -> AccountRules:
        return AccountRules(self.bots, self.agents)
