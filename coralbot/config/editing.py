"""Adding to a settings file as text, so that its comments and layout stay."""

import codecs
import json
import re
from collections.abc import Mapping

from coralbot.config.document import Document, SettingsProblem

Additions = Mapping[str, Mapping[str, str | int | bool]]
"""Values by section, and then by name."""


def with_settings(content: bytes, additions: Additions) -> bytes:
    """The file with those of the settings that it lacks. No value that it holds is ever changed."""
    expected = Document(content).without_empty(list(additions))
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n") + "\n" if text.strip() else ""
    for section, values in additions.items():
        held = expected.get(section, {})
        if not isinstance(held, dict):
            raise SettingsProblem(f'{section} must hold indented "name: value" lines.')
        if new := {name: value for name, value in values.items() if name not in held}:
            text = _with_lines(text, section, _lines(new))
            expected[section] = held | Document("\n".join(_lines(new)).encode()).values
    edited = text.replace("\n", newline).encode()
    if not _reads_as(edited, expected, list(additions)):
        sections = " and ".join(additions)
        raise SettingsProblem(
            f'Nothing can be added to it safely. Write it, and {sections}, as "name: value" lines.'
        )
    return edited


def _lines(values: Mapping[str, str | int | bool]) -> list[str]:
    return [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]


def _with_lines(text: str, section: str, lines: list[str]) -> str:
    heading = re.search(rf"(?m)^{section} *:(?: +#.*| *)\n(?=(?: *(?:#.*)?\n)*( *))", text)
    if heading is None:
        return _with_lines(f"{text}\n{section}:\n".lstrip("\n"), section, lines)
    indented = "".join(f"{heading[1] or '  '}{line}\n" for line in lines)
    return text[: heading.end()] + indented + text[heading.end() :]


def _reads_as(content: bytes, expected: Mapping[str, object], sections: list[str]) -> bool:
    try:
        return Document(content).without_empty(sections) == expected
    except SettingsProblem:
        return False
