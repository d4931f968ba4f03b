"""Validating the forge's address and the bot's, as people type them."""

import re
from urllib.parse import urlsplit

from coralbot.domain import ForgeKind, UserError

DEFAULT_PORT = 8000


def clean_url(url: str, option: str, allows_http: bool = False) -> str:
    """Validate and normalise a URL. No message repeats it, since it may hold a token."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        is_address = bool(parts.hostname) and parts.port != 0 and parts.scheme in ("http", "https")
    except ValueError:
        is_address = False
    if not is_address or re.search(r"[@?#\s]", url):
        raise UserError(f"{option} must be an address alone, such as https://host.example.com.")
    cleaned = f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    if parts.scheme == "http" and not (allows_http or is_loopback(cleaned)):
        raise UserError(
            f"{option} must start with https://, so that secrets travel encrypted. "
            "On a network that you trust, add --allow-http."
        )
    return cleaned


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


def hook_url(kind: ForgeKind, public_url: str, forge_url: str, allows_http: bool) -> str:
    """Return the address to which the forge should send webhooks."""
    route = f"/webhooks/{kind}"
    url = clean_url(public_url, "--public-url", allows_http).removesuffix(route) + route
    if is_loopback(url) and not is_loopback(forge_url):
        raise UserError(f"{forge_url} cannot reach this machine's loopback. Leave out --public-url, to poll.")
    return url


def bot_port(hook_url: str | None) -> int:
    """Return the port that the bot must listen on. Only a loopback address leads to it with no proxy."""
    if hook_url and hook_url.startswith("http:") and is_loopback(hook_url):
        return urlsplit(hook_url).port or DEFAULT_PORT
    return DEFAULT_PORT


def serve_command(port: int) -> str:
    return "coralbot serve" if port == DEFAULT_PORT else f"coralbot serve --port {port}"
