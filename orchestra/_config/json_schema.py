"""The JSON Schema of a config file, for editors."""

from __future__ import annotations

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from orchestra._config.schema import RunConfig, SessionConfig, SoakConfig
from orchestra._config.strict import ConfigTable
from orchestra._config.values import MAX_SESSIONS, MAX_STAND_INS


class _TomlSchema(GenerateJsonSchema):
    """TOML has no null: an optional key is left out."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        generated = super().default_schema(schema)
        return {key: value for key, value in generated.items() if value is not None}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for key, text in _descriptions(schema["cls"]).items():
            generated["properties"][key]["description"] = text
        return generated


def _descriptions(table: type) -> dict[str, str]:
    """Read the docstring under each key. Pydantic can, but would do so at the start of every command."""
    found = {}
    for base in reversed(table.__mro__[: table.__mro__.index(ConfigTable)]):
        [definition] = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    found[key] = inspect.cleandoc(text)
    return found


def json_schema() -> dict[str, Any]:
    _, generated = models_json_schema(
        [(table, "validation") for table in (RunConfig, SessionConfig, SoakConfig)],
        schema_generator=_TomlSchema,
    )
    definitions = generated["$defs"]
    session, any_session = definitions["SessionConfig"], {"$ref": "#/$defs/SessionConfig"}
    del session["required"]  # The model may come from [defaults].
    session["properties"]["if_missing"] = {
        "description": session["properties"]["if_missing"]["description"],
        "anyOf": [{"type": "array", "items": any_session, "maxItems": MAX_STAND_INS}, any_session],
    }
    definitions["RunConfig"]["not"] = {"required": ["duration", "requests"]}
    definitions["Matrix"] = {
        "description": "Session keys, each with a list of values. Every combination is a case.",
        "type": "object",
        "minProperties": 1,
        "additionalProperties": {"anyOf": [{"type": "array", "minItems": 1}, {"$ref": "#/$defs/Matrix"}]},
    }
    return {
        "$schema": _TomlSchema.schema_dialect,
        "title": "Orchestra config",
        "type": "object",
        "properties": {
            "run": {"$ref": "#/$defs/RunConfig"},
            "soak": {"$ref": "#/$defs/SoakConfig"},
            "defaults": any_session,
            "matrix": {"$ref": "#/$defs/Matrix"},
            "sessions": {
                "type": "object",
                "additionalProperties": any_session,
                "minProperties": 1,
                "maxProperties": MAX_SESSIONS,
            },
        },
        "required": ["sessions"],
        "additionalProperties": False,
        "$defs": definitions,
    }
