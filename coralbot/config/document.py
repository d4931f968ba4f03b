"""Parsing an untrusted YAML settings file into plain values, with the line number of each."""

import re
from typing import Any

import yaml

MAX_FILE_BYTES = 64 * 1024
MAX_NESTING = 10
MAX_VALUES = 5_000

# The names and list indexes that lead to a value.
KeyPath = tuple[str | int, ...]
_TOO_LARGE = f"The file is larger than {MAX_FILE_BYTES // 1024} KiB"
_BAD_ESCAPE = "Put a value with a backslash in single quotes."
_QUOTE = "Put quotes round a value that starts with punctuation, as patterns often do."


class SettingsProblem(Exception):
    """A fault in settings. Its text is one plain line that repeats no value, so it is safe to show."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f"Line {line}: {problem}" if line else problem)
        self.problem = problem
        self.line = line


class _Loader(yaml.BaseLoader):
    """A loader that keeps every value as text, so that a secret such as 0123 or "no" stays as typed."""

    depth = 0

    def check_plain(self) -> bool:
        # YAML reserves a leading @, and people write logins with one.
        return self.peek() == "@" or super().check_plain()

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        _check_depth(self.depth, self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check_depth(depth: int, line: int) -> None:
    if depth > MAX_NESTING:
        raise SettingsProblem(f"Values are nested more than {MAX_NESTING} deep.", line)


class Document:
    """A parsed settings file, within limits on its size and depth."""

    def __init__(self, content: bytes) -> None:
        self._lines: dict[KeyPath, int] = {}
        self._characters = 0
        root = _compose(content)
        written = self._read(root, ()) if root else ""
        if not isinstance(written, dict) and not is_empty(written):
            raise SettingsProblem(
                'The file must hold "name: value" lines.', root.start_mark.line + 1 if root else 1
            )
        self.values: dict[str, Any] = written if isinstance(written, dict) else {}

    def without_empty(self, sections: list[str]) -> dict[str, Any]:
        """Return the values without those of the sections that are empty, as when all is commented out."""
        return {name: each for name, each in self.values.items() if not (name in sections and is_empty(each))}

    def holds(self, path: KeyPath) -> bool:
        return path in self._lines

    def line_of(self, path: KeyPath) -> int | None:
        """Return a value's line number or, if it is missing, that of the section that lacks it."""
        return (self._lines.get(path) or self.line_of(path[:-1])) if path else None

    def _read(self, node: yaml.Node, path: KeyPath) -> Any:
        # Aliases are expanded here, so this is where a small file could grow without end.
        line = node.start_mark.line + 1
        self._lines.setdefault(path, line)
        _check_depth(len(path), line)
        if len(self._lines) > MAX_VALUES:
            raise SettingsProblem(
                f"The file holds more than {MAX_VALUES:,} values, counting its aliases.", line
            )
        if not node.tag.startswith("tag:yaml.org"):
            raise SettingsProblem(f"YAML reads a leading ! as a tag. {_QUOTE}", line)
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            entries = ((self._enter(key, path), value) for key, value in node.value)
            return {inner[-1]: self._read(value, inner) for inner, value in entries}
        self._characters += len(node.value)
        if self._characters > MAX_FILE_BYTES:
            raise SettingsProblem(f"{_TOO_LARGE}, counting its aliases.", line)
        return _text(node, line)

    def _enter(self, key: yaml.Node, parent: KeyPath) -> KeyPath:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise SettingsProblem(f"A list or mapping stands where a name should. {_QUOTE}", line)
        path = (*parent, _text(key, line))
        if path in self._lines:
            raise SettingsProblem(f"This repeats a name from line {self._lines[path]}. Merge the two.", line)
        self._lines[path] = line
        return path


def _text(node: yaml.Node, line: int) -> str:
    text: str = node.value
    if re.search("[\ud800-\udfff]", text):
        raise SettingsProblem(_BAD_ESCAPE, line)
    if not getattr(node, "style", None) and text.startswith(("\u201c", "\u2018")):
        raise SettingsProblem("YAML does not know curly quotes. Use straight ones.", line)
    return text


def is_empty(value: object) -> bool:
    return value in ("", "~", "null", {})


def _compose(content: bytes) -> yaml.Node | None:
    if len(content) > MAX_FILE_BYTES:
        raise SettingsProblem(f"{_TOO_LARGE}.")
    try:
        root: yaml.Node | None = yaml.compose(content, _Loader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_problem(error) from None
    except yaml.YAMLError:
        raise SettingsProblem("The file is not plain text. Save it as UTF-8.") from None
    except (ValueError, OverflowError):
        raise SettingsProblem(_BAD_ESCAPE) from None
    return root


def _syntax_problem(error: yaml.MarkedYAMLError) -> SettingsProblem:
    """Describe a YAML error. PyYAML's own message is not shown, since it quotes the file."""
    message = f"{error.context} {error.problem}"
    # These are noticed only further down, where the next token fails to fit.
    is_noticed_late = re.search("simple key|quoted scalar|flow (sequence|mapping)", message)
    mark = (is_noticed_late and error.context_mark) or error.problem_mark
    if mark and "\u00a0" in "".join(str(mark.buffer).splitlines()[max(mark.line - 1, 0) : mark.line + 1]):
        return SettingsProblem("Here or just above, a no-break space stands for a plain one.", mark.line + 1)
    advice = {
        "character '`'": "Remove the backticks that came with a pasted example.",
        r"'\\t'": "Indent with spaces, not tabs.",
        "alias|anchor|tag": _QUOTE,
        "single document": "Keep to one document, with no --- between its parts.",
        "escape": _BAD_ESCAPE,
        "quoted scalar": "A quote is not closed.",
        "flow": "Look for a stray or missing comma or bracket.",
        "simple key": "A colon and a space must follow each name.",
        "": "Check the indentation, look for a stray comma, and quote values that hold punctuation.",
    }
    fix = next(text for sign, text in advice.items() if re.search(sign, message))
    return SettingsProblem(f"This is not valid YAML. {fix}", mark.line + 1 if mark else None)
