"""Reading the web addresses of repositories, owners and groups, as people paste them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never
from urllib.parse import SplitResult, unquote, urlsplit

from coralbot.domain import ForgeKind, UserError

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_DEFAULT_PORTS = {"https": 443, "http": 80}
_SEGMENT = re.compile(r"(?!\.+$)[\w.+-]+")


@dataclass(frozen=True)
class ForgeSite:
    """One forge, and the repositories, owners and groups that were named on it."""

    kind: ForgeKind
    url: str
    paths: tuple[str, ...]

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_public_service(self) -> bool:
        return self.url == f"https://{self.kind}.com"

    @property
    def github_api_url(self) -> str:
        has_api_host = self.is_public_service or self.host.endswith(".ghe.com")
        return f"https://api.{self.host}" if has_api_host else f"{self.url}/api/v3"


def read_site(urls: Sequence[str], kind: ForgeKind | None, base_url: str | None) -> ForgeSite:
    """Parse URLs that are all on one forge. With no `kind`, the host's name must show which forge."""
    parts = [_split(url) for url in urls]
    base = _split(base_url) if base_url else parts[0]._replace(path="")
    origin, prefix = f"{base.scheme}://{base.netloc}", base.path.rstrip("/")
    if any((each.scheme, each.netloc) != (base.scheme, base.netloc) for each in parts):
        raise UserError("A token belongs to one host, and these URLs name several. Run it once for each.")
    if not all(each.path.lower().startswith(f"{prefix.lower()}/") or not prefix for each in parts):
        raise UserError(f"Each URL must start with the base URL, {origin}{prefix}.")
    kind = kind or _kind_of(base.hostname or "")
    paths = (_path(each.path[len(prefix) :], kind) for each in parts)
    return ForgeSite(kind, origin + prefix, tuple(dict.fromkeys(paths)))


def _split(url: str) -> SplitResult:
    """Parse and normalise a URL. No message repeats the URL, which may hold a token."""
    url = re.sub(r"^git@([^:/]+):", r"\1/", url.strip())
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        has_port = parts.port not in (None, _DEFAULT_PORTS.get(parts.scheme))
    except ValueError:
        raise UserError("A URL is malformed. Write it as https://github.com/example/shop.") from None
    if "@" in parts.netloc:
        raise UserError("A URL holds a user name or a token. Leave it out: the token is given apart.")
    if not parts.hostname or not (
        parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    ):
        raise UserError("Each URL must start with https:// and a host, so that the token travels encrypted.")
    netloc = parts.netloc.lower() if has_port else re.sub(r":\d*$", "", parts.netloc.lower())
    return parts._replace(netloc=re.sub(r"^www\.(?=git(hub|lab)\.com$)", "", netloc))


def _kind_of(host: str) -> ForgeKind:
    if host.endswith(".ghe.com"):
        return ForgeKind.GITHUB
    named = [kind for kind in ForgeKind if kind in host]
    if len(named) != 1:
        raise UserError(f"Which forge is {host}? Add --forge github or --forge gitlab.")
    return named[0]


def _path(path: str, kind: ForgeKind) -> str:
    """Return the path without what a browser or a clone adds, such as /pull/7, /-/merge_requests or .git."""
    segments = [segment for segment in unquote(path).split("/") if segment]
    match kind:
        case ForgeKind.GITHUB:
            segments = segments[1:2] if segments[:1] == ["orgs"] else segments[:2]
        case ForgeKind.GITLAB:
            if segments[:1] == ["groups"]:
                segments = segments[1:]
            if "-" in segments:
                segments = segments[: segments.index("-")]
        case _:
            assert_never(kind)
    if not segments or not all(map(_SEGMENT.fullmatch, segments)):
        raise UserError("Each URL must name a repository, an owner or a group, as in HOST/example/shop.")
    return "/".join(segments).removesuffix(".git")
