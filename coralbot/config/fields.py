"""What the settings' models say about themselves."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo


def section_in(annotation: Any) -> type[BaseModel] | None:
    """The model of a section, of an optional section, or of a list's items."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def section_names(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if section_in(field.annotation)]


def walk(
    model: type[BaseModel], parents: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Every section and setting, each section before its contents."""
    for name, field in model.model_fields.items():
        yield (*parents, name), field
        if section := section_in(field.annotation):
            yield from walk(section, (*parents, name))


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Each field's `description`, or else the docstring below it. Read on demand, to keep imports quick."""
    found = {}
    for ancestor in reversed(model.__mro__):
        if ancestor.__module__.startswith(__package__):
            definition: Any = ast.parse(inspect.getsource(ancestor)).body[0]
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = text
    fields = model.model_fields.items()
    return {name: " ".join((field.description or found.get(name, "")).split()) for name, field in fields}
