"""Adding to coralbot.yaml as text, so that its comments and layout stay."""

import codecs
import json
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from coralbot.config import ENV_PREFIX, SETTINGS_FILE
from coralbot.config.document import Document, SettingsProblem
from coralbot.config.errors import format_problems
from coralbot.domain import UserError
from coralbot.storage.files import atomic_write

Additions = Mapping[str, Mapping[str, str | int | bool]]
"""Values by section, and then by name."""
POLLING: Additions = {"watching": {"sweep_seconds": 60}}


def with_settings(content: bytes, additions: Additions) -> bytes:
    """Return the file with the settings that it lacks added. No existing value is changed."""
    expected = Document(content).without_empty(list(additions))
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n") + "\n" if text.strip() else ""
    for section, values in additions.items():
        saved = expected.get(section, {})
        if not isinstance(saved, dict):
            raise SettingsProblem(f'{section} must hold indented "name: value" lines.')
        if new := {name: value for name, value in values.items() if name not in saved}:
            text = _with_lines(text, section, _lines(new))
            expected[section] = saved | Document("\n".join(_lines(new)).encode()).values
    edited = text.replace("\n", newline).encode()
    if not _reads_as(edited, expected, list(additions)):
        sections = " and ".join(additions)
        raise SettingsProblem(
            f'Nothing can be added to it safely. Write it, and {sections}, as "name: value" lines.'
        )
    return edited


def read_section(section: str) -> dict[str, str]:
    """Return a section's values from the file and the environment, unvalidated and perhaps incomplete."""
    try:
        document = Document(_content())
    except SettingsProblem as problem:
        raise _user_error(problem) from None
    written = values if isinstance(values := document.values.get(section), dict) else {}
    for name, value in written.items():
        if not (isinstance(value, str) and value.strip()):
            advice = f"{section}.{name} must hold one value. Fill it in, or remove the line."
            raise _user_error(SettingsProblem(advice, document.line_of((section, name))))
    prefix = f"{ENV_PREFIX}{section.upper()}__"
    variables = {
        name[len(prefix) :].lower(): value
        for name, value in os.environ.items()
        if name.upper().startswith(prefix) and value
    }
    return written | variables


def takes_webhooks(section: str) -> bool:
    return bool(read_section(section).keys() & {"webhook_secret", "signing_token"})


def status_token() -> Additions:
    """Return a new token for the status page, unless the file or a variable has one."""
    if os.environ.get(f"{ENV_PREFIX}OPERATIONS__TOKEN"):
        return {}
    # A token that is in the file stays, as every existing value does.
    return {"operations": {"token": secrets.token_hex(24)}}


def check_can_add(additions: Additions) -> None:
    """Fail unless the settings could be added and the file written."""
    _edited(additions)
    path = SETTINGS_FILE.resolve()
    if not all(os.access(each, os.W_OK) for each in (Path.cwd(), path.parent, path) if each.exists()):
        raise UserError(f"This user cannot write {path} or its folder. Run this as the bot's own user.")


def add(additions: Additions) -> None:
    if (edited := _edited(additions)) != _content():
        write_private(SETTINGS_FILE.resolve(), edited)


def write_private(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read. Under sudo, that is the owner of the settings."""
    owner = (SETTINGS_FILE if SETTINGS_FILE.exists() else Path.cwd()).stat()
    with atomic_write(path) as partial:
        partial.write_bytes(content)
        if os.geteuid() == 0:
            os.chown(partial, owner.st_uid, owner.st_gid)


def _content() -> bytes:
    return SETTINGS_FILE.read_bytes() if SETTINGS_FILE.exists() else b""


def _edited(additions: Additions) -> bytes:
    try:
        return with_settings(_content(), additions)
    except SettingsProblem as problem:
        raise _user_error(problem) from None


def _user_error(problem: SettingsProblem) -> UserError:
    return UserError(format_problems(f"Fix {SETTINGS_FILE}", [problem]))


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
