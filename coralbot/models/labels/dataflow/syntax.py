"""A snippet as tokens and a tree of bounded size and depth, however broken it is."""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module

import tree_sitter

from coralbot.models.labels.dataflow.rules import Grammar, Roles, names

MAX_DEPTH = 48
MAX_TOKEN_CHARACTERS = 40

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKET_OR_TEXT = re.compile(r"""[][(){}]|"(?:[^"\\\n]|\\.)*"|'.'|//.*""")
_STRINGS = names(
    "string string_literal interpreted_string_literal raw_string_literal character_literal char_literal "
    "encapsed_string template_string regex"
)
_TYPES = names("type return_type returns")


@dataclass(slots=True, eq=False)
class SyntaxNode:
    kind: str
    field: str
    parent_kind: str
    first: int
    """The index of its first token."""
    children: list["SyntaxNode"]
    """Named nodes only, without those in which no name is a variable."""
    operator: str = ""
    """Its own `=`, `+=`, `++` or the like."""
    is_variable: bool = False

    def has_role(self, roles: Roles) -> bool:
        return self.field in roles or self.kind in roles

    def split(self, roles: Roles) -> tuple[list["SyntaxNode"], list["SyntaxNode"]]:
        """Return the children with one of these roles, and the others."""
        chosen = [child for child in self.children if child.has_role(roles)]
        return chosen, [child for child in self.children if not child.has_role(roles)]


def parse(code: str, grammar: Grammar, max_tokens: int) -> tuple[SyntaxNode, list[str]]:
    source = code.encode(errors="replace")
    tree = tree_sitter.Parser(_language(grammar)).parse(source + _missing_closers(code).encode())
    reader = _Reader(source, grammar, max_tokens)
    root = SyntaxNode("", "", "", 0, [])
    reader.read_children(tree.walk(), root, MAX_DEPTH)
    return root, reader.tokens


@cache
def _language(grammar: Grammar) -> tree_sitter.Language:
    return tree_sitter.Language(getattr(import_module(grammar.module), grammar.entry)())


def _missing_closers(code: str) -> str:
    """Return the brackets that close the code, since a hunk often stops inside a function."""
    awaited: list[str] = []
    for found in _BRACKET_OR_TEXT.findall(code):
        if found in _CLOSERS:
            awaited.append(_CLOSERS[found])
        elif awaited and found == awaited[-1]:
            awaited.pop()
    return "\n" + "".join(reversed(awaited[-MAX_DEPTH:]))


class _Reader:
    """A converter from tree-sitter's tree to tokens and `SyntaxNode`s."""

    def __init__(self, source: bytes, grammar: Grammar, max_tokens: int) -> None:
        self.tokens: list[str] = []
        self._source = source
        self._grammar = grammar
        self._max_tokens = max_tokens

    def read_children(self, cursor: tree_sitter.TreeCursor, parent: SyntaxNode, depth: int) -> None:
        if not cursor.goto_first_child():
            return
        keyword = ""
        while (found := cursor.node) is not None and len(self.tokens) < self._max_tokens:
            kind = found.type
            if found.is_named or kind in self._grammar.variables:
                if not kind.endswith("comment"):
                    self._read_named(cursor, found, cursor.field_name or f"after:{keyword}", parent, depth)
                keyword = ""
            else:
                keyword = kind
                self._add_token(found)
                if kind.endswith(("=", "++", "--")):
                    parent.operator = kind
            if not cursor.goto_next_sibling():
                break
        cursor.goto_parent()

    def _read_named(
        self,
        cursor: tree_sitter.TreeCursor,
        found: tree_sitter.Node,
        field: str,
        parent: SyntaxNode,
        depth: int,
    ) -> None:
        grammar, kind = self._grammar, found.type
        places = (kind, f"{parent.kind}.{field}", f"{parent.kind}.{kind}")
        node = SyntaxNode(kind, field, parent.kind, len(self.tokens), [])
        if kind in grammar.variables:
            node.is_variable = self._add_token(found) and self.tokens[-1] != "_"
        elif not depth or not found.child_count or (kind in _STRINGS and self._is_plain_string(found)):
            self._add_token(found)
        else:
            self.read_children(cursor, node, depth - 1)
        if field in _TYPES or not grammar.ignored.isdisjoint(places):
            return
        if grammar.spliced.isdisjoint(places):
            parent.children.append(node)
        else:
            parent.children += node.children
            parent.operator = parent.operator or node.operator

    def _is_plain_string(self, string: tree_sitter.Node) -> bool:
        """Return whether a string has no interpolation, whose variables need their own tokens."""
        return not any(part.named_child_count and "content" not in part.type for part in string.children)

    def _add_token(self, found: tree_sitter.Node) -> bool:
        """Add the node's text, and return False if it is blank or not in the original code."""
        text = self._source[found.start_byte : found.end_byte].decode(errors="replace").strip()
        if text:
            self.tokens.append(text[:MAX_TOKEN_CHARACTERS])
        return bool(text)
