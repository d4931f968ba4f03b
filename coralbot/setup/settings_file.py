"""coralbot.yaml and the key beside it, as set-up reads and writes them."""

import os
from pathlib import Path

from coralbot.config import ENV_PREFIX, SETTINGS_FILE
from coralbot.config.document import Document, SettingsProblem
from coralbot.config.editing import Additions, with_settings
from coralbot.config.wording import listed
from coralbot.domain import UserError
from coralbot.storage.files import atomic_write

POLLING: Additions = {"watching": {"sweep_seconds": 60}}


def held(section: str) -> dict[str, str]:
    """What the file and the environment say of a section, which may be incomplete."""
    try:
        document = Document(_content())
    except SettingsProblem as problem:
        raise _to_fix(problem) from None
    written = values if isinstance(values := document.values.get(section), dict) else {}
    for name, value in written.items():
        if not (isinstance(value, str) and value.strip()):
            advice = f"{section}.{name} must hold one value. Fill it in, or remove the line."
            raise _to_fix(SettingsProblem(advice, document.line_of((section, name))))
    prefix = f"{ENV_PREFIX}{section.upper()}__"
    variables = {
        name[len(prefix) :].lower(): value
        for name, value in os.environ.items()
        if name.upper().startswith(prefix) and value
    }
    return written | variables


def takes_webhooks(section: str) -> bool:
    return bool(held(section).keys() & {"webhook_secret", "signing_token"})


def check_can_add(additions: Additions) -> None:
    """For before a forge is asked for something that it gives only once."""
    _edited(additions)
    path = SETTINGS_FILE.resolve()
    if not all(os.access(each, os.W_OK) for each in (Path.cwd(), path.parent, path) if each.exists()):
        raise UserError(f"This user cannot write {path} or its folder. Run this as the bot's own user.")


def add(additions: Additions) -> None:
    if (edited := _edited(additions)) != _content():
        write_private(SETTINGS_FILE.resolve(), edited)


def write_private(path: Path, content: bytes) -> None:
    """Under sudo, the file goes to whoever owns the settings or their folder, who must be able to read it."""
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
        raise _to_fix(problem) from None


def _to_fix(problem: SettingsProblem) -> UserError:
    return UserError(listed(f"Fix {SETTINGS_FILE}", [problem]))
