"""The terms in which a language's table describes its syntax to the walker.

Rules pick out a node's children by role. A child's roles are its kind, and its field or, where the grammar
gives it none, the keyword before it, written as "after:as".
"""

from collections.abc import Mapping
from dataclasses import dataclass

Roles = frozenset[str]


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Binding:
    """An assignment or declaration, whose targets get their value from the other children."""

    targets: Roles
    declares: bool = False


@dataclass(frozen=True)
class Step:
    """An increment or decrement. A node of the same kind with another operator only reads."""


@dataclass(frozen=True)
class Call:
    """A call. A bare name in the `function` field is a variable only if one of that name is in scope."""


@dataclass(frozen=True)
class Block:
    """A scope. The `result` runs last, wherever it is written."""

    result: Roles = frozenset()


@dataclass(frozen=True)
class Function:
    sees_outside: bool = True
    writes_outside: bool = True


@dataclass(frozen=True)
class Branch:
    """A conditional or switch. The other children run, and then one arm or none."""

    arms: Roles
    falling: Roles = frozenset()
    """The arms that run on into the next."""
    patterns: Roles = frozenset()
    """The children of an arm that take their value from what is tested."""
    ends_at_break: bool = False
    is_exhaustive: bool = False


@dataclass(frozen=True)
class Loop:
    targets: Roles = frozenset()
    """What a for-each loop binds."""
    tests_last: bool = False


@dataclass(frozen=True)
class Try:
    handlers: Roles
    final: Roles


@dataclass(frozen=True)
class Jump:
    to: str


Rule = Binding | Step | Call | Block | Function | Branch | Loop | Try | Jump


@dataclass(frozen=True, eq=False)
class Grammar:
    """One language's table. In `ignored` and `spliced`, "call.method" is a `call`'s child of that role."""

    module: str
    spellings: frozenset[str]
    """File extensions, and what a fence or Magika calls the language."""
    rules: Mapping[str, Rule]
    variables: frozenset[str]
    """The kinds of token that name a variable."""
    parts: frozenset[str]
    """Targets such as `a.b` and `a[i]`, which change a part of their first variable."""
    lists: frozenset[str] = frozenset()
    """The kinds whose items pair off, as in `a, b = b, a`."""
    ignored: frozenset[str] = frozenset()
    """Where a name is not a variable."""
    spliced: frozenset[str] = frozenset()
    """Wrappers whose children count as their parent's."""
    hoisting: frozenset[str] = frozenset()
    """Declarations whose variables outlive their block."""
    has_block_scope: bool = True
    entry: str = "language"
