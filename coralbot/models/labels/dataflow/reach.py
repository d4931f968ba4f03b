"""Which variable a name means, and which of its assignments can reach the present point."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

Variable = tuple[object, str]
"""The syntax that owns its scope, and its name."""


@dataclass(slots=True)
class ReachingDefinitions:
    """For each variable, the tokens whose assignments can reach one point in the code."""

    assignments: dict[Variable, frozenset[int]] = field(default_factory=dict)
    is_live: bool = True
    """False after a jump. The assignments stay, since code after a stray `return` is still worth reading."""

    def copy(self) -> "ReachingDefinitions":
        return ReachingDefinitions(dict(self.assignments), self.is_live)

    def revived(self) -> "ReachingDefinitions":
        return ReachingDefinitions(dict(self.assignments))


def merge(paths: Iterable[ReachingDefinitions]) -> ReachingDefinitions:
    """Join control-flow paths. Those that jumped away count only if all did."""
    paths = list(paths)
    first, *others = [path for path in paths if path.is_live] or paths
    merged = first.copy()
    for path in others:
        for variable, tokens in path.assignments.items() - merged.assignments.items():
            merged.assignments[variable] = tokens.union(merged.assignments.get(variable, ()))
    return merged


@dataclass(slots=True)
class _Scope:
    owner: object
    is_function: bool
    sees_outside: bool = True
    names: set[str] = field(default_factory=set)


class Scopes:
    """The stack of open scopes, innermost last."""

    def __init__(self) -> None:
        self._open = [_Scope(None, is_function=True)]

    @contextmanager
    def enter(self, owner: object, is_function: bool = False, sees_outside: bool = True) -> Iterator[None]:
        self._open.append(_Scope(owner, is_function, sees_outside))
        yield
        self._open.pop()

    def find(self, name: str) -> Variable | None:
        for scope in reversed(self._open):
            if name in scope.names:
                return scope.owner, name
            if not scope.sees_outside:
                break
        return None

    def declare(self, name: str) -> Variable:
        self._open[-1].names.add(name)
        return self._open[-1].owner, name

    def resolve(self, name: str) -> Variable:
        """Return the variable of this name. An undeclared one belongs to the enclosing function."""
        if variable := self.find(name):
            return variable
        scope = next(scope for scope in reversed(self._open) if scope.is_function)
        scope.names.add(name)
        return scope.owner, name
