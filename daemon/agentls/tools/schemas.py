"""JSON Schemas that come from outside: a turn's output schema, or a client tool's."""

from itertools import islice
from typing import Any, Self

import anyio.to_thread

from agentls.platform.cpu_time import cpu_limit
from agentls.providers.schemas import subschemas
from agentls_protocol.errors import AgentlsError

MAX_SECONDS = 3


class Schema:
    def __init__(self, schema: dict[str, Any], *, formats: bool = False) -> None:
        import jsonschema
        import referencing
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        self.schema = schema
        try:
            jsonschema.Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
            kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
            kind.check_schema(schema)
            # An empty registry: no reference is ever fetched.
            resolver = referencing.Registry().resolver_with_root(DRAFT202012.create_resource(schema))
            for node in subschemas(schema):
                if isinstance(node.get("$ref"), str):
                    resolver.lookup(node["$ref"])
        except jsonschema.SchemaError as error:
            raise AgentlsError("schema.invalid", f"That is no valid JSON Schema: {error.message[:300]}.") from None
        except RecursionError:
            raise AgentlsError("schema.invalid", "The schema is nested too deeply.") from None
        except (Unresolvable, ValueError) as error:
            missing = getattr(error, "ref", error)
            raise AgentlsError("schema.invalid", f"The schema refers to {missing}, which it does not hold.") from None
        checker = kind.FORMAT_CHECKER if formats else None
        self._validator = kind(schema, registry=referencing.Registry(), format_checker=checker)

    @classmethod
    async def of(cls, schema: dict[str, Any]) -> Self:
        return await anyio.to_thread.run_sync(cls, schema)  # jsonschema is slow to import

    def check(self, value: Any) -> None:
        try:
            with cpu_limit(MAX_SECONDS):
                errors = list(islice(self._validator.iter_errors(value), 5))
        except TimeoutError:
            why = f"its patterns or references took over {MAX_SECONDS} s"
            raise AgentlsError("tool.invalid-input", f"That cannot be checked against the schema: {why}.") from None
        except RecursionError:
            why = "it refers to itself without end, or the value is too deep"
            raise AgentlsError("tool.invalid-input", f"That cannot be checked against the schema: {why}.") from None
        if problems := "; ".join(f"{error.json_path}: {error.message[:300]}" for error in errors):
            raise AgentlsError("tool.invalid-input", f"That does not fit the schema: {problems}")
