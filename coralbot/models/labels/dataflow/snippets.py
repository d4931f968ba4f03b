"""The pieces of code in a diff and a description, each with its language."""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, NamedTuple

from coralbot.models.labels.dataflow.grammars import GRAMMARS
from coralbot.models.labels.dataflow.rules import Grammar
from coralbot.models.labels.text import code_blocks

if TYPE_CHECKING:
    from magika import Magika

MAX_DIFF_CHARACTERS = 1_000_000
MAX_FILES = 300
MAX_FILE_CHARACTERS = 20_000
MAX_HUNK_CHARACTERS = 6_000
MAX_RANKED_HUNKS = 100
MAX_SNIPPETS = 20
MAX_CODE_CHARACTERS = 2_500
# A guess costs more than all the rest of a request.
MAX_GUESSES = 2

_FILE_HEADER = re.compile(r"\n--- (.*)\n\+\+\+ (.*)(?=\n@@)")
_HUNK_HEADER = re.compile(r"\n@@.*")
_EXTENSION = re.compile(r'\.([\w+]+)"?\s*$')
_FENCE_LANGUAGE = re.compile(r"(?:lang(?:uage)?-)?([\w+#-]+)")
# A line of a comment, an import or a package clause, with its diff marker.
_NOT_LOGIC = re.compile(
    r"""^[ +-][ \t]*(?:
        (?://|/\*(?!.*\*/.*\S)|\*+(?:/|[ \t]|\r?$)|\#(?:[ \t!]|\r?$)|\#include\b|\#pragma\b).*
        |(?:import|package)[ \t].* | from[ \t]\S+[ \t]import[ \t].* | (?:using|use)[ \t][^=(\n]*;\r?
    )$\n?""",
    re.MULTILINE | re.VERBOSE,
)
_BLOCK_COMMENT = re.compile(r"^[ +-][ \t]*/\*(?!.*\*/)(?s:.*?)(?:\*/|\Z)", re.MULTILINE)
_CHANGED_LINE = re.compile(r"^[+-].*\S", re.MULTILINE)
_TEST_OR_VENDORED = re.compile(r"(?:\b|_)(?:tests?|testdata|spec|vendor|third_party|generated|pb)(?:\b|_)")
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


class _Hunk(NamedTuple):
    """A hunk's code, less comments and imports, as the change leaves it or, if it only removes, as it was."""

    language: str
    code: str
    changed_lines: int
    is_test_or_vendored: bool


def find_snippets(body: str, diff: str) -> Iterator[tuple[Grammar, str]]:
    """Yield each piece of code with its grammar, lazily, so that a caller can stop early."""
    room, guesses = MAX_CODE_CHARACTERS, MAX_GUESSES
    for language, whole in islice(chain(_hunks(diff), _blocks(body)), MAX_SNIPPETS):
        code = textwrap.dedent(whole[:room])
        if not code.strip() or _BINARY.search(code):
            continue
        if not language and guesses and ("=" in code or "(" in code):
            language, guesses = _guess(code), guesses - 1
        if grammar := GRAMMARS.get(language):
            yield grammar, code
            if (room := room - len(code)) <= 0:
                return


def _blocks(body: str) -> Iterator[tuple[str, str]]:
    for fence, code in code_blocks(body):
        named = _FENCE_LANGUAGE.search(fence.lower())
        language = named[1] if named else ""
        if language in ("diff", "patch") or code.startswith(("diff --git ", "@@ ")):
            yield from _hunks(code, is_quoted=True)
        elif not language or language in GRAMMARS:
            yield language, code


def _hunks(diff: str, is_quoted: bool = False) -> Iterator[tuple[str, str]]:
    """Yield each hunk's language and code, the most telling first. A quoted diff may name no language."""
    hunks = list(islice(_hunks_in_order(diff, is_quoted), MAX_RANKED_HUNKS))
    hunks.sort(key=lambda hunk: (hunk.is_test_or_vendored, -hunk.changed_lines))
    return ((hunk.language, hunk.code) for hunk in hunks if hunk.changed_lines)


def _hunks_in_order(diff: str, is_quoted: bool) -> Iterator[_Hunk]:
    diff = "\n" + diff[:MAX_DIFF_CHARACTERS]
    headers = list(islice(_FILE_HEADER.finditer(diff), MAX_FILES))
    if not headers and (is_quoted or diff.startswith("\n@@")):
        yield from _split_hunks(diff, "", "")
    for header, following in pairwise([*headers, None]):
        assert header is not None
        old, new = header.groups()
        path = (old if new.startswith("/dev/null") else new).partition("\t")[0][-100:].lower()
        if (extension := _EXTENSION.search(path)) and extension[1] in GRAMMARS:
            section = diff[header.end() : following.start() if following else None]
            yield from _split_hunks(section, path, extension[1])


def _split_hunks(section: str, path: str, language: str) -> Iterator[_Hunk]:
    for hunk in filter(str.strip, _HUNK_HEADER.split(section[:MAX_FILE_CHARACTERS])):
        logic = hunk.partition("\ndiff ")[0][:MAX_HUNK_CHARACTERS]
        # A language that has to be guessed is best told by its imports.
        if language:
            logic = _NOT_LOGIC.sub("", _BLOCK_COMMENT.sub("", logic))
        changed = _CHANGED_LINE.findall(logic)
        side = "+" if any(line.startswith("+") for line in changed) else "-"
        code = "\n".join(line[1:].rstrip() for line in logic.split("\n") if line.startswith((" ", side)))
        yield _Hunk(language, code, len(changed), bool(_TEST_OR_VENDORED.search(path)))


def _guess(code: str) -> str:
    return str(_magika().identify_bytes(code.encode(errors="replace")).output.label)


@cache
def _magika() -> "Magika":
    from magika import Magika, PredictionMode

    # Snippets are short, so it is seldom sure, and its default would then answer "text".
    return Magika(prediction_mode=PredictionMode.BEST_GUESS)
