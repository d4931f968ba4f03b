"""Logging for the web server and the worker: one line for each record, with secrets redacted."""

import logging
import re
import sys
import threading
from collections.abc import Iterator
from typing import IO

import structlog
from pydantic import BaseModel, SecretStr
from structlog.typing import EventDict, Processor

from coralbot.config import LocalSettings
from coralbot.domain.text import printable

HIDDEN = "[hidden]"

# What the bot makes or is given at run time, and so is in no setting.
_CREDENTIALS = re.compile(
    r"\b(?:gh[pousr]_|github_pat_|glpat-|whsec_)[\w.+/=-]{8,}"
    r"|\beyJ[\w-]{8,}\.[\w.-]{8,}"
    r"|\b(?:Bearer|Basic) [\w.+/=-]{16,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*"
)


class Redactor:
    """Replaces the configured secrets, and anything shaped like a credential, in a text."""

    def __init__(self, settings: LocalSettings) -> None:
        self._secrets = sorted(_secrets_in(settings), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _CREDENTIALS.sub(HIDDEN, text)


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr) and value.get_secret_value():
        yield value.get_secret_value()
    elif isinstance(value, BaseModel):
        for _, field in value:
            yield from _secrets_in(field)


def log_to_stderr(settings: LocalSettings) -> None:
    """Send all logging to stderr, including libraries' records, warnings and uncaught errors."""
    logging.basicConfig(level=logging.INFO, handlers=[handler_for(settings, sys.stderr)])
    logging.captureWarnings(True)
    # Otherwise a record that cannot be written is printed raw.
    logging.raiseExceptions = False
    sys.excepthook = lambda kind, error, trace: logging.critical("Uncaught error", exc_info=error)
    threading.excepthook = lambda crash: logging.critical("Uncaught error", exc_info=crash.exc_value)


def handler_for(settings: LocalSettings, stream: IO[str]) -> logging.Handler:
    """Return a handler that writes redacted records to the stream, as text or as JSON."""
    wanted, redact = settings.operations.log_format, Redactor(settings)
    is_text = wanted == "text" or (wanted == "auto" and stream.isatty())

    def hide_secrets(logger: object, method: str, fields: EventDict) -> EventDict:
        return {name: redact(value) if isinstance(value, str) else value for name, value in fields.items()}

    render: list[Processor] = (
        [_escape, structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0, pad_level=False)]
        if is_text
        else [structlog.processors.JSONRenderer()]
    )
    formatter = structlog.stdlib.ProcessorFormatter(
        processors=[
            structlog.processors.TimeStamper("iso"),
            structlog.stdlib.add_log_level,
            structlog.stdlib.add_logger_name,
            structlog.processors.CallsiteParameterAdder([structlog.processors.CallsiteParameter.PROCESS]),
            structlog.contextvars.merge_contextvars,
            structlog.processors.format_exc_info,
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            hide_secrets,
            *render,
        ]
    )
    handler = logging.StreamHandler(stream)
    handler.setFormatter(formatter)
    return handler


def _escape(logger: object, method: str, fields: EventDict) -> EventDict:
    """Escape control characters. A traceback keeps its lines, indented so that none can pass for a record."""
    traceback = fields.pop("exception", None)
    escaped = {name: printable(value) if isinstance(value, str) else value for name, value in fields.items()}
    if traceback:
        escaped["exception"] = "\n".join(f"    | {printable(line)}" for line in traceback.split("\n"))
    return escaped
