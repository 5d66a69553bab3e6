"""Python functions as the model's tools."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

import anyio
from pydantic import ConfigDict, Field, ValidationError, create_model
from pydantic_core import to_json

from agentls_client._tasks import settled
from agentls_protocol._json import problems
from agentls_protocol.editor import ClientTool
from agentls_protocol.errors import AgentlsError


class FunctionTool:
    """The function's name, docstring and annotated parameters are what the model reads."""

    def __init__(self, function: Callable[..., Any], *, name: str | None, read_only: bool, timeout: float) -> None:
        name = name or function.__name__
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for position, parameter in enumerate(inspect.signature(function).parameters.values()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"The tool {name} cannot take `{parameter}`: a model passes each argument by its name.")
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliased, as a parameter may well have a name that pydantic keeps for itself: `schema`, `json`, `copy`.
            field = Field(default, alias=parameter.name)
            fields[f"argument{position}"] = (hints.get(parameter.name, Any), field)
        self._function = function
        self._arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        self._names = list(inspect.signature(function).parameters)
        self.spec = ClientTool(
            name=name,
            description=inspect.getdoc(function) or name,
            input_schema=self._arguments.model_json_schema(),
            read_only=read_only,
            timeout=timeout,
        )

    async def __call__(self, given: dict[str, Any]) -> str:
        try:
            parsed = self._arguments.model_validate(given)
        except ValidationError as error:
            raise AgentlsError("tool.invalid-input", f"Invalid arguments: {problems(error)}") from None
        call = partial(self._function, **{name: value for name, (_, value) in zip(self._names, parsed, strict=True)})
        if inspect.iscoroutinefunction(self._function):
            result = await call()
        else:
            result = await settled(await anyio.to_thread.run_sync(call, abandon_on_cancel=True))
        return result if isinstance(result, str) else to_json(result, fallback=repr).decode()
