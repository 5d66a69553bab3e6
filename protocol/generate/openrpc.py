"""The OpenRPC document. The reference page and the TypeScript types are rendered from it."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, RootModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, models_json_schema

from agentls_protocol import __version__
from agentls_protocol.base import Model, Params
from agentls_protocol.editor import InitializationOptions
from agentls_protocol.errors import ACTIONS, ERRORS
from agentls_protocol.events import EVENTS
from agentls_protocol.methods import METHODS, Method

Schema = dict[str, Any]

_SCHEMAS = "#/components/schemas/"


def document() -> Schema:
    from_client: list[Any] = [InitializationOptions]
    from_daemon: list[Any] = [*EVENTS.values()]
    for method in METHODS.values():
        caller, callee = (from_daemon, from_client) if method.access == "daemon" else (from_client, from_daemon)
        caller.append(method.params)
        if method.result:
            callee.append(method.result)
    # The daemon sends every default, and a client may leave them out. A type that goes both ways is the looser one.
    schemas = _schemas(from_daemon, "serialization") | _schemas(from_client, "validation")
    return {
        "openrpc": "1.3.2",
        "info": {"title": "agentls", "version": __version__, "license": {"name": "MIT"}},
        "methods": [_method(method, schemas) for method in METHODS.values()],
        "components": {"schemas": dict(sorted(schemas.items()))},
        "x-events": {name: _ref(data) for name, data in EVENTS.items()},
        "x-errors": {name: {"summary": summary, "remedies": remedies} for name, (summary, *remedies) in ERRORS.items()},
        "x-actions": {name: {"label": label, "summary": summary} for name, (label, summary) in ACTIONS.items()},
    }


def name_of(reference: Schema) -> str:
    """The type that a `$ref` points to."""
    return str(reference["$ref"]).removeprefix(_SCHEMAS)


def _method(method: Method[Any, Any], schemas: Schema) -> Schema:
    params = schemas[_name(method.params)]
    required = params.get("required", [])
    descriptors = [
        {"name": name, "required": name in required, "schema": schema} for name, schema in params["properties"].items()
    ]
    return {
        "name": method.name,
        "summary": method.summary,
        "paramStructure": "by-name",
        "params": sorted(descriptors, key=lambda param: not param["required"]),  # as OpenRPC demands
        **({"result": {"name": "result", "schema": _ref(method.result)}} if method.result else {}),
        "x-params": _ref(method.params),
        "x-access": method.access,
    }


def _ref(model: type[BaseModel]) -> Schema:
    return {"$ref": _SCHEMAS + _name(model)}


def _name(model: type[BaseModel]) -> str:
    """`Page[Session]` is `SessionPage`."""
    if issubclass(model, RootModel):
        return "JsonObject"
    if model is Params:
        return "NoParams"
    generic = model.__pydantic_generic_metadata__
    if generic["origin"] is None:
        return model.__name__
    item = generic["args"][0]
    return ("String" if item is str else item.__name__) + generic["origin"].__name__


def _schemas(models: list[type[BaseModel]], mode: JsonSchemaMode) -> Schema:
    _, top = models_json_schema([(model, mode) for model in models], schema_generator=_Generator)
    definitions = top["$defs"]

    def relink(node: Any) -> Any:
        if isinstance(node, list):
            return [relink(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return node | {"$ref": _SCHEMAS + definitions[node["$ref"].rpartition("/")[2]]["title"]}
        return {key: relink(value) for key, value in node.items()}

    named = {schema["title"]: relink(schema) for schema in definitions.values()}
    if len(named) != len(definitions):
        raise TypeError("Two protocol types have the same name. Rename one.")
    return named


class _Generator(GenerateJsonSchema):
    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> Schema:
        # Not `oneOf`: every member also fits `Unknown`.
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def model_schema(self, schema: Any) -> Schema:
        model, result = schema["cls"], super().model_schema(schema)
        result["title"] = _name(model)
        if issubclass(model, RootModel):
            return result
        if model in (Model, Params):  # their docstrings are about their subclasses
            del result["description"]
        required = []
        for name, field in model.model_fields.items():
            member = result["properties"][field.alias]
            if field.exclude_if:
                _drop_null(member)
            elif field.is_required() or self.mode == "serialization":
                required.append(field.alias)
                member.pop("default", None)
            if description := _field_docs(model).get(name):
                member["description"] = description
        return result | {"required": required}


def _drop_null(member: Schema) -> None:
    """An `Opt` field is left out, not null."""
    member.pop("default", None)
    if choices := [choice for choice in member.pop("anyOf", []) if choice != {"type": "null"}]:
        member.update(choices[0] if len(choices) == 1 else {"anyOf": choices})


@cache
def _field_docs(model: type[BaseModel]) -> dict[str, str]:
    """The docstrings below a model's fields, inherited ones included. Python keeps them only in the source."""
    docs = {}
    for base in reversed(model.__mro__):
        if not issubclass(base, Model) or base.__pydantic_generic_metadata__["origin"]:
            continue
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    docs[name] = " ".join(text.split())
    return docs
