"""Reading and extending glossary files, and definitions of tags from Wikipedia. See docs/file-formats.md."""

import gzip
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import msgspec
import requests
from msgspec import Struct
from requests.adapters import HTTPAdapter, Retry

from coralbot.domain import UserError
from coralbot.domain.labels import Term
from coralbot.importers.json_lines import read_json_lines
from coralbot.importers.post_html import clean_line

LICENCE = "CC-BY-SA-4.0"
# Tried first, because the plain "Java" is an island and "Docker" a trade.
QUALIFIERS = (" (programming language)", " (software)", " (computing)")


class TermRecord(Struct):
    """One line of a glossary file."""

    term: str
    definition: str
    aliases: tuple[str | None, ...] = ()
    source: str = ""
    licence: str = ""


class _Summary(Struct):
    type: str
    title: str
    extract: str = ""
    content_urls: dict[str, dict[str, str]] = {}


@dataclass(frozen=True)
class Found:
    """A definition, and the title of its page."""

    title: str
    record: TermRecord


@dataclass(frozen=True)
class Skipped:
    """The reason why a tag has no definition."""

    reason: str


class Wikipedia:
    """A client for Wikipedia's page summaries."""

    def __init__(self, base_url: str, timeout: float, contact: str | None = None) -> None:
        self._base_url = base_url.rstrip("/")
        self._timeout = timeout
        self._session = requests.Session()
        about = "; ".join(filter(None, ["glossary of software terms", contact]))
        self._session.headers["User-Agent"] = f"coralbot/{version('coralbot')} ({about})"
        retry = Retry(total=2, read=False, status_forcelist=[429, 503], raise_on_status=False)
        self._session.mount(self._base_url, HTTPAdapter(max_retries=retry))

    def define(self, tag: str, title: str = "") -> Found | Skipped:
        """Define a tag from the titled page, or else the likeliest. Raises UserError if the server fails."""
        skipped = Skipped("no such page")
        for candidate in [title] if title else _titles(tag):
            if (answer := self._summary(candidate)) is None:
                continue
            summary, url = answer
            if summary.type == "disambiguation":
                skipped = Skipped(f"{summary.title} is a disambiguation page")
            elif definition := " ".join(summary.extract.split()):
                source = summary.content_urls.get("desktop", {}).get("page", url)
                return Found(summary.title, TermRecord(tag, definition, source=source, licence=LICENCE))
            else:
                skipped = Skipped(f"{summary.title} has no summary")
        return skipped

    def _summary(self, title: str) -> tuple[_Summary, str] | None:
        url = f"{self._base_url}/page/summary/{quote(title.replace(' ', '_'), safe='')}"
        try:
            response = self._session.get(url, timeout=self._timeout)
        except requests.Timeout as error:
            raise UserError(f"{url} gave no answer in {self._timeout:g} s.") from error
        except requests.RequestException as error:
            raise UserError(f"Cannot reach {url} ({type(error).__name__}).") from error
        # 400 is the answer to a title that no page can have.
        if response.status_code in (400, 404):
            return None
        if not response.ok:
            raise UserError(f"{url} answered {response.status_code} {response.reason}.")
        try:
            return msgspec.json.decode(response.content, type=_Summary), response.url
        except msgspec.DecodeError as error:
            raise UserError(f"{url} did not answer with a page summary. Check --base-url.") from error


def read_glossary(path: Path) -> list[Term]:
    """Read the file's terms in order. Any error is a UserError that names the line."""
    return read_json_lines(path, TermRecord, _to_term)


def _to_term(record: TermRecord) -> Term:
    name, definition = clean_line(record.term), clean_line(record.definition)
    if not name:
        raise ValueError("`term` is empty")
    if not definition:
        raise ValueError(f"the `definition` of {name[:50]!r} is empty")
    aliases = (clean_line(given or "") for given in record.aliases)
    return Term(name, definition, tuple(filter(None, aliases)))


def _titles(tag: str) -> list[str]:
    # No title can hold a "#": the page for C# is "C Sharp".
    name = (tag[:1].upper() + tag[1:]).replace("-", " ").replace("#", " Sharp")
    return [*(name + qualifier for qualifier in QUALIFIERS), name]


def append_terms(path: Path, records: Sequence[TermRecord]) -> None:
    """Add terms after the file's own lines. The file is replaced in one step, so it is never half written."""
    if not records:
        return
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=".glossary-") as folder:
        draft = Path(folder, path.name)
        with opener(draft, "wb") as new:
            if path.exists():
                shutil.copymode(path, draft)
                with opener(path, "rb") as old:
                    lines = old.read()
                new.write(lines if lines[-1:] in (b"", b"\n") else lines + b"\n")
            new.write(msgspec.json.Encoder().encode_lines(records))
        draft.replace(path)
