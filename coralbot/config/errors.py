"""Inspecting the settings' models, and describing invalid settings. No message repeats a value."""

import ast
import inspect
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from rapidfuzz import process
from rapidfuzz.distance import OSA

from coralbot.config.document import Document, KeyPath, SettingsProblem

ENV_PREFIX = "CORALBOT_"


def section_in(annotation: Any) -> type[BaseModel] | None:
    """Return the model of a section, of an optional section, or of a list's items."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def section_names(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if section_in(field.annotation)]


def walk(
    model: type[BaseModel], parents: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], FieldInfo]]:
    """Yield every section and setting, each section before its contents."""
    for name, field in model.model_fields.items():
        yield (*parents, name), field
        if section := section_in(field.annotation):
            yield from walk(section, (*parents, name))


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstring below each field, which is read from the source."""
    found = {}
    for ancestor in reversed(model.__mro__):
        if ancestor.__module__.startswith(__package__):
            definition: Any = ast.parse(inspect.getsource(ancestor)).body[0]
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = text
    return {name: " ".join(found.get(name, "").split()) for name in model.model_fields}


def problems_in(
    error: ValidationError, model: type[BaseModel], document: Document, parent: KeyPath = ()
) -> list[SettingsProblem]:
    """Return a problem for each validation error, in the file's order. The model is at `parent`."""
    # pydantic also finds a list too short where it has refused the only item.
    parents = {each["loc"][:end] for each in error.errors() for end in range(len(each["loc"]))}
    findings = [
        each for each in error.errors() if not (each["type"] == "too_short" and each["loc"] in parents)
    ]
    problems = [
        SettingsProblem(_describe(each, model), document.line_of((*parent, *each["loc"])))
        for each in findings
    ]
    return sorted(problems, key=lambda problem: problem.line or 0)


def unknown_name(name: str, model: type[BaseModel], document: Document) -> SettingsProblem:
    return SettingsProblem(
        _describe({"type": "extra_forbidden", "loc": (name,)}, model), document.line_of((name,))
    )


def format_problems(heading: str, problems: list[SettingsProblem]) -> str:
    return f"{heading}:" + "".join(f"\n  {problem}" for problem in problems)


def _describe(finding: Mapping[str, Any], model: type[BaseModel]) -> str:
    path = finding["loc"]
    name = _dotted(path)
    match finding["type"]:
        case "missing" if not any(isinstance(part, int) for part in path):
            return f"{name} is missing. Set it in the file, or as {ENV_PREFIX}{'__'.join(path).upper()}."
        case "missing":
            return f"{name} is missing."
        case "extra_forbidden":
            return f"{name} is not a setting. {_name_hint(path, model)}"
        case "dict_type" if path[0] == "repositories":
            return 'repositories must hold "owner/repository:" lines, each with indented settings below it.'
        case "model_type" | "dict_type":
            return f'{name} must hold indented "name: value" lines.'
        case "tuple_type":
            return f'{name} must be a list, such as ["a", "b"], or [] for none.'
        case "string_type":
            return f"{name} must be text. Put quotes round a value that holds brackets or a colon."
        case "bool_parsing" | "bool_type":
            return f"{name} must be true or false."
        case "too_short" if finding["ctx"]["min_length"] == 1:
            return f"{name} must not be empty."
        case "too_short":
            unit = "characters" if isinstance(finding["input"], str) else "items"
            return f"{name} must have at least {finding['ctx']['min_length']} {unit}."
        case "too_long":
            return f"{name} may hold at most {finding['ctx']['max_length']} items."
        case _:
            cause = re.sub("^Value error, ", "", re.sub("^(Input|String) should", "it must", finding["msg"]))
            return f"{name or 'The settings'}: {cause}."


def _dotted(path: KeyPath) -> str:
    # A line that lacks its space, "webhook_secret:abc", can turn the value into part of the name.
    names = (
        re.sub(r"(?s)^([A-Za-z0-9_-]{0,40}+).+", r"\1...", part) for part in path if isinstance(part, str)
    )
    return ".".join(names)


def _name_hint(path: KeyPath, model: type[BaseModel]) -> str:
    *parents, written = (part for part in path if isinstance(part, str))
    if re.search(r"[^\S ]", written):
        return "It holds a tab or a no-break space. Retype the line with plain spaces."
    known = [names for names, _ in walk(model)]
    siblings = [names[-1] for names in known if list(names[:-1]) == parents]
    typed = written[:80].lower().replace("-", "_")
    elsewhere = [".".join(names) for names in known if typed in (names[-1], ".".join(names))]
    if elsewhere and typed not in siblings:
        return f"Did you mean {' or '.join(elsewhere)}? Indent a setting under its section."
    nearest = process.extractOne(typed, siblings, scorer=OSA.normalized_similarity, score_cutoff=0.6)
    alike = [nearest[0]] if nearest else [name for name in siblings if typed in name.split("_")]
    return f"Did you mean {' or '.join(alike)}?" if alike else f"The names here are: {', '.join(siblings)}."
