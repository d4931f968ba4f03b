"""JSON Schemas of the two settings files, for editors and for CI."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from coralbot.config.fields import descriptions, section_names
from coralbot.config.policy import RepoSettings
from coralbot.config.repository import OPERATOR_ONLY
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
