"""Whether a command was edited. A reaction also moves a note's time, and only GraphQL tells them apart."""

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from coralbot.domain import Note
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api

# GitLab limits a query's complexity.
MAX_ASKED = 20

_MAY_HOLD_A_COMMAND = re.compile(r"^\W{0,8}/", re.MULTILINE)


class _Editor(Struct):
    username: str
    name: str | None = None


class _Note(Struct, rename="camel"):
    last_edited_by: _Editor | None

    @property
    def is_edited(self) -> bool:
        """Where a note's time has moved and it has no editor, GitLab may name its ghost."""
        editor = self.last_edited_by
        return editor is not None and not replies.User(0, editor.username, editor.name).is_stand_in


def with_true_edits(api: Api, notes: Sequence[Note]) -> tuple[Note, ...]:
    """Where the server will not tell, as before 15.9, a note whose time has moved counts as edited."""
    in_doubt = [
        note.id
        for note in notes
        if note.is_edited and not note.is_ours and _MAY_HOLD_A_COMMAND.search(note.body)
    ]
    untouched = _never_edited(api, in_doubt[-MAX_ASKED:]) if in_doubt else set()
    return tuple(replace(note, is_edited=False) if note.id in untouched else note for note in notes)


def _never_edited(api: Api, ids: list[int]) -> set[int]:
    variables = {f"note{id}": f"gid://gitlab/Note/{id}" for id in ids}
    declared = ", ".join(f"${name}: NoteID!" for name in variables)
    fields = " ".join(
        f"{name}: note(id: ${name}) {{ lastEditedBy {{ username name }} }}" for name in variables
    )
    answer = api.ask(f"query Edits({declared}) {{ {fields} }}", dict[str, _Note | None], **variables) or {}
    return {id for id in ids if (note := answer.get(f"note{id}")) and not note.is_edited}
