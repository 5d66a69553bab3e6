"""JSON Schemas that come from outside: a turn's output schema, or a client tool's."""

import json
import sys
from itertools import islice
from typing import Any, Self

import anyio.to_thread

from agentls import installation
from agentls.platform.cpu_time import cpu_limit
from agentls.providers.schemas import subschemas
from agentls_protocol.errors import AgentlsError

MAX_SUBSCHEMAS = 10_000
MAX_LENGTH = 1_000_000
MAX_SECONDS = 3
_MAX_INLINE_SECONDS = 0.02
_UNCHECKED = "That cannot be checked against the schema"


class Schema:
    def __init__(self, schema: dict[str, Any], *, formats: bool = False) -> None:
        """Blocks: jsonschema is slow to import, and a large schema to check."""
        import jsonschema
        import referencing
        from referencing.exceptions import Unresolvable
        from referencing.jsonschema import DRAFT202012

        self.schema, self._formats = schema, formats
        try:
            _check_size(schema)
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
    async def of(cls, schema: dict[str, Any], *, formats: bool = False) -> Self:
        return await anyio.to_thread.run_sync(lambda: cls(schema, formats=formats))

    async def check(self, value: Any) -> None:
        """A long check starts again in a process of its own. In a thread, `re` would still hold up every client."""
        try:
            with cpu_limit(_MAX_INLINE_SECONDS):
                problem = self._problem(value)
        except TimeoutError:
            problem = await self._problem_from_a_process(value)
        if problem:
            raise AgentlsError("tool.invalid-input", problem)

    def _problem(self, value: Any) -> str:
        try:
            errors = list(islice(self._validator.iter_errors(value), 5))
        except RecursionError:
            return f"{_UNCHECKED}: it refers to itself without end, or the value is too deep."
        problems = "; ".join(f"{error.json_path}: {error.message[:300]}" for error in errors)
        return problems and f"That does not fit the schema: {problems}"

    async def _problem_from_a_process(self, value: Any) -> str:
        request = json.dumps([self.schema, self._formats, value]).encode()
        done = await anyio.run_process(installation.module(__name__), input=request, cwd="/", check=False)
        return f"{_UNCHECKED}: the check crashed." if done.returncode else str(json.loads(done.stdout))


def _check_size(schema: dict[str, Any]) -> None:
    if len(list(islice(subschemas(schema), MAX_SUBSCHEMAS + 1))) > MAX_SUBSCHEMAS:
        raise AgentlsError("schema.invalid", f"The schema has over {MAX_SUBSCHEMAS:,} properties and other subschemas.")
    if len(json.dumps(schema, ensure_ascii=False)) > MAX_LENGTH:
        raise AgentlsError("schema.invalid", f"The schema has over {MAX_LENGTH:,} characters.")


def _check_request() -> str:
    document, formats, value = json.load(sys.stdin)
    schema = Schema(document, formats=formats)
    try:
        with cpu_limit(MAX_SECONDS):
            return schema._problem(value)
    except TimeoutError:
        return f"{_UNCHECKED}: its patterns or references took over {MAX_SECONDS} s."


if __name__ == "__main__":
    print(json.dumps(_check_request()))
