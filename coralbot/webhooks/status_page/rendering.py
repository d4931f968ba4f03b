"""The templates, and how values are worded in them."""

import time
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coralbot.bot.messages.markdown import as_percent
from coralbot.domain import DAY
from coralbot.operations.explain import set_up_lines

_UNITS = (("day", DAY), ("hour", 3_600), ("minute", 60), ("second", 1))


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.html").render(values, page=name, now=time.time())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number="{:,}".format, counted=counted, percent=as_percent, ago=_ago, moment=_moment, prose=_prose
    )
    environment.globals.update(link=link, set_up_lines=set_up_lines)
    return environment


def link(page: str, /, **arguments: object) -> str:
    """Every page is in one folder and every link is relative, so a proxy may put them under any path."""
    query = urlencode({name: value for name, value in arguments.items() if value})
    return f"./{page}?{query}" if query else f"./{page}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def _as_datetime(at: float | str) -> datetime:
    return datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at, UTC)


def _moment(at: float | str, pattern: str = "%Y-%m-%d %H:%M:%S UTC") -> str:
    return _as_datetime(at).strftime(pattern)


def _ago(at: float | str) -> Markup:
    seconds = time.time() - _as_datetime(at).timestamp()
    words = "just now"
    for unit, length in _UNITS:
        if abs(seconds) >= 2 * length:
            span = counted(round(abs(seconds) / length), unit)
            words = f"{span} ago" if seconds > 0 else f"in {span}"
            break
    exact = _as_datetime(at).isoformat(timespec="seconds")
    return Markup('<time datetime="{}" title="{}">{}</time>').format(exact, _moment(at), words)


def _prose(text: str) -> Markup:
    """The bot's messages put commands between backticks."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return Markup.escape(text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in enumerate(parts)
    )
