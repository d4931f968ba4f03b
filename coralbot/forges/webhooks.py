"""What both forges' webhooks have in common."""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct

from coralbot.config.repo_file import SETTINGS_PATHS
from coralbot.domain import ForgeKind
from coralbot.forges import codeowners
from coralbot.forges.protocol import Headers

Number = Annotated[int, Meta(gt=0, le=2**53)]


class PushedCommit(Struct):
    """The files that one commit in a push webhook changed."""

    added: tuple[str, ...] = ()
    modified: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


def by_lower_name(headers: Headers) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def touches_rules(commits: Iterable[PushedCommit], kind: ForgeKind) -> bool:
    """Whether any commit changes the bot's settings file or CODEOWNERS."""
    rules = {*SETTINGS_PATHS[kind], *codeowners.PATHS[kind]}
    return any(rules.intersection(each.added + each.modified + each.removed) for each in commits)
