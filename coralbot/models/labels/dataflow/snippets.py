"""The pieces of code in a diff and a description, each with its language."""

import re
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

from coralbot.models.labels.dataflow.grammars import GRAMMARS
from coralbot.models.labels.dataflow.rules import Grammar
from coralbot.models.labels.text import code_blocks

if TYPE_CHECKING:
    from magika import Magika

MAX_DIFF_CHARACTERS = 1_000_000
MAX_FILES = 300
MAX_FILE_CHARACTERS = 20_000
MAX_SNIPPETS = 20
MAX_CODE_CHARACTERS = 2_500
# A guess costs more than all the rest of a request.
MAX_GUESSES = 2

_FILE_HEADER = re.compile(r"\n--- (.*)\n\+\+\+ (.*)(?=\n@@)")
_HUNK_HEADER = re.compile(r"\n@@.*")
_EXTENSION = re.compile(r'\.([\w+]+)"?\s*$')
_FENCE_LANGUAGE = re.compile(r"(?:lang(?:uage)?-)?([\w+#-]+)")
_OPEN_COMMENT = re.compile(r"\A(?:[ \t]*\*(?:[ \t].*)?\n)*[ \t]*\*+/")
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1a\ufffd]")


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
    """Yield each hunk's language and code. A quoted diff may lack headers, and so a language."""
    diff = "\n" + diff[:MAX_DIFF_CHARACTERS]
    headers = list(islice(_FILE_HEADER.finditer(diff), MAX_FILES))
    if not headers and (is_quoted or diff.startswith("\n@@")):
        yield from (("", _code(hunk)) for hunk in _split_hunks(diff))
    for header, following in pairwise([*headers, None]):
        assert header is not None
        old, new = header.groups()
        path = (old if new.startswith("/dev/null") else new).partition("\t")[0][-100:]
        if (extension := _EXTENSION.search(path.lower())) and extension[1] in GRAMMARS:
            section = diff[header.end() : following.start() if following else None]
            yield from ((extension[1], _code(hunk)) for hunk in _split_hunks(section))


def _split_hunks(section: str) -> list[str]:
    return [hunk for hunk in _HUNK_HEADER.split(section[:MAX_FILE_CHARACTERS]) if hunk.strip()]


def _code(hunk: str) -> str:
    """Return the code as the hunk leaves it or, if it only removes lines, as it was."""
    lines = hunk.partition("\ndiff ")[0].split("\n")
    side = "+" if any(line.startswith("+") for line in lines) else "-"
    code = "\n".join(line[1:].rstrip() for line in lines if line.startswith((" ", side)))
    return _OPEN_COMMENT.sub("", code)


def _guess(code: str) -> str:
    return str(_magika().identify_bytes(code.encode(errors="replace")).output.label)


@cache
def _magika() -> "Magika":
    from magika import Magika, PredictionMode

    # Snippets are short, so it is seldom sure, and its default would then answer "text".
    return Magika(prediction_mode=PredictionMode.BEST_GUESS)
