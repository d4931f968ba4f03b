"""Glossary files: JSON Lines, one term a line. See docs/knowledge.md."""

from pathlib import Path

from msgspec import Struct

from coralbot.domain.requests import Term
from coralbot.importers.json_lines import read_json_lines
from coralbot.importers.post_html import clean_line


class TermRecord(Struct):
    term: str
    definition: str
    aliases: tuple[str | None, ...] = ()
    source: str = ""
    licence: str = ""


def read_glossary(path: Path) -> list[Term]:
    """The file's terms in its own order. Any fault is a UserError that names the line."""
    return read_json_lines(path, TermRecord, _to_term)


def _to_term(record: TermRecord) -> Term:
    name, definition = clean_line(record.term), clean_line(record.definition)
    if not name:
        raise ValueError("`term` is empty")
    if not definition:
        raise ValueError(f"the `definition` of {name[:50]!r} is empty")
    return Term(
        name, definition, tuple(alias for given in record.aliases if (alias := clean_line(given or "")))
    )
