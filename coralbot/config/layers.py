"""Merging layers of settings, and ordering the patterns of `repositories`."""

from collections.abc import Iterable
from typing import Any

from coralbot.domain.accounts import name_matches


def merged(below: Any, above: Any) -> Any:
    """Merge mappings key by key. Anything else, a list included, replaces what was there."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {name: merged(below.get(name), value) for name, value in above.items()}
    return above


def by_dotted_name(values: dict[str, Any]) -> dict[str, Any]:
    """Flatten sections of settings, so that each value has a name such as `reviewers.count`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        is_section = isinstance(value, dict)
        flat |= {f"{name}.{inner}": each for inner, each in value.items()} if is_section else {name: value}
    return flat


def matching_patterns(repo_name: str, patterns: Iterable[str]) -> list[str]:
    """Return the patterns that match, in the order in which they apply.

    That is the file's order, except that `acme/*` comes before any pattern that it includes.
    """
    ordered: list[str] = []
    for pattern in (each for each in patterns if name_matches(repo_name, each)):
        narrower = (index for index, earlier in enumerate(ordered) if name_matches(earlier, pattern))
        ordered.insert(next(narrower, len(ordered)), pattern)
    return ordered
