"""The generated reference of all settings: a Markdown page and two JSON Schemas."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, to_jsonable_python

from coralbot.config.errors import descriptions, section_in, section_names
from coralbot.config.repo_file import OPERATOR_ONLY
from coralbot.config.repo_settings import RepoSettings
from coralbot.config.settings import Settings


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]).items():
            result["properties"][name]["description"] = text
        return result

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        """The plain spellings are for completion, and the pattern allows any letter case."""
        values = [member.value for member in schema["members"]]
        spellings = ("".join(f"[{letter}{letter.upper()}]" for letter in value) for value in values)
        return {"type": "string", "anyOf": [{"enum": values}, {"pattern": f"^({'|'.join(spellings)})$"}]}


def instance_schema() -> JsonSchemaValue:
    schema = _schema_of(Settings, "coralbot.yaml")
    for name in section_names(Settings):
        # A variable may supply what the file leaves out.
        _section(schema, name).pop("required", None)
    return schema


def repository_schema() -> JsonSchemaValue:
    schema = _schema_of(RepoSettings, "A repository's coralbot.yml")
    for section, name in (place for place in OPERATOR_ONLY if len(place) == 2):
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


_HEADING = "## Reference"
_HEADER = ("| Name | Default | Meaning |", "|---|---|---|")
_BOUNDS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


def generated_docs(folder: Path) -> dict[Path, str]:
    """What each generated file in the docs folder should hold."""
    page = folder / "settings.md"
    written_by_hand = page.read_text("utf-8").partition(_HEADING)[0]
    return {
        page: f"{written_by_hand}{reference_text()}\n",
        folder / "coralbot.schema.json": f"{json.dumps(instance_schema(), indent=2)}\n",
        folder / "repository.schema.json": f"{json.dumps(repository_schema(), indent=2)}\n",
    }


def reference_text() -> str:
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
        field, place = model.model_fields[name], (*parents, name)
        cells = (f"`{'.'.join(place[1:] or place)}`", _default(field), _meaning(model, place))
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if inner := section_in(field.annotation):
            yield from _rows(inner, place, list(inner.model_fields))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    value = to_jsonable_python(field.get_default(call_default_factory=True))
    return "None" if value in (None, "") else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _meaning(model: type[BaseModel], place: tuple[str, ...]) -> str:
    bounds = ", ".join(
        f"{words} {getattr(rule, bound):,}"
        for rule in model.model_fields[place[-1]].metadata
        for bound, words in _BOUNDS.items()
        if hasattr(rule, bound)
    )
    sentences = (
        descriptions(model)[place[-1]],
        bounds and f"{bounds.capitalize()}.",
        "Operator only." if place in OPERATOR_ONLY else "",
    )
    return " ".join(filter(None, sentences))
