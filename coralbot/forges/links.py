"""How far the bot follows a description's links to issues, on either forge."""

import re

MAX_LINKED_ISSUES = 20
MAX_ISSUE_DEPTH = 8

_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def prose_of(description: str) -> str:
    """Code and HTML comments become full stops, so that no keyword reaches across one."""
    return _NOT_PROSE.sub(" . ", description)
