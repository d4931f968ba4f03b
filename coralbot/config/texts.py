"""The kinds of text in settings, each tidied as it is read."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from coralbot.config.globs import MAX_PATTERN_LENGTH, PathPatterns


def _plain_spaces(text: str) -> str:
    # Text copied from a web page may hold no-break spaces.
    return " ".join(text.split())


def _not_blank(text: str) -> str:
    if not text:
        raise ValueError("it is blank")
    return text


def _path_pattern(text: str) -> str:
    pattern = re.sub(r"^(!?)\./", r"\1/", text.strip())
    if re.search(r"\\\w", pattern):
        raise ValueError("folders are separated by forward slashes")
    if PathPatterns([(pattern, True)]).bad_places:
        raise ValueError("it is not a path pattern, such as docs/ or src/*.py")
    return pattern


def _login(text: str) -> str:
    if not re.fullmatch(r"@?[^\s,;@]+", text):
        raise ValueError("each item must be one login")
    return text.removeprefix("@").casefold()


def _member(text: str) -> str:
    if not re.fullmatch(r"@{0,2}[\w./-]+|[^\s,;@]+@[\w.-]+", text):
        raise ValueError("each item must be one login, team, group or email address")
    return (text if "@" in text else f"@{text}").casefold()


PLAIN_SPACES = AfterValidator(_plain_spaces)
Name = Annotated[str, Field(min_length=1, max_length=255), PLAIN_SPACES, AfterValidator(_not_blank)]
PathPattern = Annotated[
    str, Field(min_length=1, max_length=MAX_PATTERN_LENGTH), AfterValidator(_path_pattern)
]
Login = Annotated[Name, AfterValidator(_login)]
Member = Annotated[Name, AfterValidator(_member)]
