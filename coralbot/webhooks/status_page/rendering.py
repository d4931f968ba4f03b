"""Rendering the templates, and the filters that they use."""

import time
from datetime import UTC, datetime
from functools import cache
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coralbot.bot.messages.markdown import as_percent
from coralbot.domain import DAY, HOUR
from coralbot.domain.text import display_time, plural
from coralbot.operations.explain import assignment_text, settings_lines, why_silent

_UNITS = (("day", DAY), ("hour", HOUR), ("minute", 60), ("second", 1))


def render(name: str, **values: object) -> str:
    return _environment().get_template(f"{name}.html").render(values, page=name, now=time.time())


def compile_templates() -> None:
    """Compile every template now. Otherwise a page's first view takes up to 100 ms longer."""
    for name in _environment().list_templates():
        _environment().get_template(name)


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
        number="{:,}".format,
        due=_due,
        span=_span,
        plural=plural,
        percent=as_percent,
        ago=_ago,
        moment=_moment,
        prose=_prose,
    )
    environment.globals.update(
        link=link, assignment_text=assignment_text, settings_lines=settings_lines, why_silent=why_silent
    )
    return environment


def link(page: str, /, **arguments: object) -> str:
    """Return a relative link to a page, so that a proxy may serve the pages under any path."""
    query = urlencode({name: value for name, value in arguments.items() if value})
    return f"./{page}?{query}" if query else f"./{page}"


def _as_datetime(at: float | str) -> datetime:
    return datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at, UTC)


def _moment(at: float | str, with_seconds: bool = True) -> str:
    return display_time(_as_datetime(at).timestamp(), with_seconds)


def _span(seconds: float) -> str:
    unit, length = next((each for each in _UNITS if seconds >= 2 * each[1]), _UNITS[-1])
    return plural(round(max(seconds, 0) / length), unit)


def _ago(at: float | str) -> Markup:
    seconds = time.time() - _as_datetime(at).timestamp()
    if abs(seconds) < 2:
        words = "just now"
    else:
        words = f"{_span(seconds)} ago" if seconds > 0 else f"in {_span(-seconds)}"
    exact = _as_datetime(at).isoformat(timespec="seconds")
    return Markup('<time datetime="{}" title="{}">{}</time>').format(exact, _moment(at), words)


def _due(at: float | str) -> Markup:
    return _ago(at) if _as_datetime(at).timestamp() - time.time() >= 2 else Markup("now")


def _prose(text: str) -> Markup:
    """Return a message as HTML, with the parts between backticks as code."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return Markup.escape(text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in enumerate(parts)
    )
