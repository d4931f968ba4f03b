"""The types of settings: names, patterns, addresses and certificate files, each normalised as it is read."""

import re
import ssl
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl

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
    if PathPatterns([(pattern, True)]).invalid_indexes:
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


def _is_only_an_address(url: HttpUrl) -> HttpUrl:
    """Refuse credentials in a URL, since errors and `coralbot doctor` show it."""
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("it must be the address alone, with no user name, password or query")
    return url


ForgeUrl = Annotated[HttpUrl, AfterValidator(_is_only_an_address)]


def _holds_certificates(path: Path) -> Path:
    try:
        path = path.expanduser()
        ssl.create_default_context(cafile=path)
    except (ssl.SSLError, RuntimeError):
        raise ValueError("it must name the authority's PEM certificates, a .pem file") from None
    except OSError as error:
        raise ValueError(f"the file of PEM certificates cannot be read ({error.strerror})") from None
    return path


CaFile = Annotated[Path, AfterValidator(_holds_certificates)]
