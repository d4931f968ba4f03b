"""The sandbox that plays each forge."""

from typing import assert_never

from coralbot.domain import ForgeKind
from coralbot.sandbox.forge import Sandbox


def sandbox_for(kind: ForgeKind) -> Sandbox:
    match kind:
        case ForgeKind.GITHUB:
            from coralbot.sandbox.github.sandbox import GitHubSandbox

            return GitHubSandbox()
        case ForgeKind.GITLAB:
            from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

            return GitLabSandbox()
        case _:
            assert_never(kind)
