"""Output streams that escape control characters, so that users' text cannot control a terminal."""

import re
import sys
from typing import Any, TextIO, cast

# All controls but tab and newline, and the marks that reorder text. A carriage return may end a line, as in
# CSV, or begin a write, as in a progress bar.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|(?<!\A)\r(?!\n)")


class EscapingStream:
    """A text stream that writes each control character as JSON spells it, so JSON output stays valid."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        self.stream.write(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def escape_output() -> None:
    """For the rest of the process. Pipes too, since a log is read in a terminal later."""
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is not None and not isinstance(stream, EscapingStream):
            # Click takes ASCII for a mistake, and would write UTF-8 straight to the buffer underneath.
            if stream.encoding == "ascii":
                stream.reconfigure(encoding="utf-8", errors="replace")
            setattr(sys, name, EscapingStream(stream))


def unescaped_stdout() -> TextIO:
    """For the program's own colours, and never for users' text."""
    return cast(TextIO, getattr(sys.stdout, "stream", sys.stdout))
