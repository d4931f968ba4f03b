"""The sandbox that plays each forge."""

from coralbot.domain import ForgeKind
from coralbot.sandbox.forge import Sandbox


def sandbox_for(kind: ForgeKind) -> Sandbox:
    if kind is ForgeKind.GITLAB:
        from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

        return GitLabSandbox()
    from coralbot.sandbox.github.sandbox import GitHubSandbox

    return GitHubSandbox()
