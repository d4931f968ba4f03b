"""The generated reference of all settings: a Markdown page and two JSON Schemas."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_jsonable_python

from coralbot.config.errors import descriptions, section_in, section_names
from coralbot.config.repo_file import OPERATOR_ONLY
from coralbot.config.settings import RepoSettings, Settings

_HEADING = "## Reference"
_HEADER = ("| Name | Default | Meaning |", "|---|---|---|")
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]).items():
            result["properties"][name]["description"] = text
        return result

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        """List the plain spellings for completion, with a pattern that allows any letter case."""
        values = [member.value for member in schema["members"]]
        spellings = ("".join(f"[{letter}{letter.upper()}]" for letter in value) for value in values)
        return {"type": "string", "anyOf": [{"enum": values}, {"pattern": f"^({'|'.join(spellings)})$"}]}


def operator_schema() -> JsonSchemaValue:
    """Return the JSON Schema of coralbot.yaml."""
    schema = _schema_of(Settings, "coralbot.yaml")
    for name in section_names(Settings):
        # A variable may supply what the file leaves out.
        _section(schema, name).pop("required", None)
    entry = {name: schema["properties"][name] for name in RepoSettings.model_fields}
    schema["properties"]["repositories"] |= {
        "type": ["object", "null"],
        "additionalProperties": {
            "type": ["object", "null"],
            "properties": entry,
            "additionalProperties": False,
        },
    }
    return schema


def repository_schema() -> JsonSchemaValue:
    """Return the JSON Schema of a repository's coralbot.yml."""
    schema = _schema_of(RepoSettings, "A repository's coralbot.yml")
    for section, name in (path for path in OPERATOR_ONLY if len(path) == 2):
        del _section(schema, section)["properties"][name]
    return schema


def _schema_of(model: type[BaseModel], title: str) -> JsonSchemaValue:
    schema = model.model_json_schema(schema_generator=_Generator)
    schema.pop("description", None)
    # YAML gives null for an empty file or section.
    for name in section_names(model):
        schema["properties"][name].pop("default", None)
        _section(schema, name)["type"] = ["object", "null"]
    return {"$schema": _Generator.schema_dialect, **schema, "title": title, "type": ["object", "null"]}


def _section(schema: JsonSchemaValue, name: str) -> JsonSchemaValue:
    field = schema["properties"][name]
    reference = field.get("anyOf", [field])[0]["$ref"]
    section: JsonSchemaValue = schema["$defs"][reference.rpartition("/")[2]]
    return section


def generated_docs(folder: Path, command_help: Iterable[str]) -> dict[Path, str]:
    """Return the text that each generated file in the docs folder should hold."""
    references = {
        folder / "settings.md": f"{reference_text()}\n",
        folder / "cli.md": "\n".join([f"{_HEADING}\n", *command_help]),
    }
    # What stands above the heading is written by hand.
    pages = {page: page.read_text("utf-8").partition(_HEADING)[0] + text for page, text in references.items()}
    return pages | {
        folder / "coralbot.schema.json": f"{json.dumps(operator_schema(), indent=2)}\n",
        folder / "repository.schema.json": f"{json.dumps(repository_schema(), indent=2)}\n",
    }


def reference_text() -> str:
    """Return the Markdown tables of all settings."""
    sections = section_names(Settings)
    top_level = [name for name in Settings.model_fields if name not in sections]
    lines = [_HEADING, "", "This part is the output of `coralbot settings reference`.", ""]
    lines += [*_HEADER, *_rows(Settings, (), top_level)]
    for name, field in Settings.model_fields.items():
        if section := section_in(field.annotation):
            lines += ["", f"### `{name}`", "", _meaning(Settings, (name,)), ""]
            lines += [*_HEADER, *_rows(section, (name,), list(section.model_fields))]
    return "\n".join(lines)


def _rows(model: type[BaseModel], parents: tuple[str, ...], names: list[str]) -> Iterator[str]:
    for name in names:
        field, path = model.model_fields[name], (*parents, name)
        cells = (f"`{'.'.join(path[1:] or path)}`", _default(field), _meaning(model, path))
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if inner := section_in(field.annotation):
            yield from _rows(inner, path, list(inner.model_fields))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    return "None" if value in (None, "") else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _meaning(model: type[BaseModel], path: tuple[str, ...]) -> str:
    bounds = ", ".join(
        f"{words} {getattr(rule, bound):,}"
        for rule in model.model_fields[path[-1]].metadata
        for bound, words in _BOUNDS.items()
        if hasattr(rule, bound)
    )
    sentences = (
        descriptions(model)[path[-1]],
        bounds and f"{bounds.capitalize()}.",
        "Operator only." if path in OPERATOR_ONLY else "",
    )
    return " ".join(filter(None, sentences))
