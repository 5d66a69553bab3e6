"""What all wire types share: camelCase, absent optional fields, and room to grow."""

from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, GetPydanticSchema
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from agentls_protocol._choices import MAX_PATIENCE
from agentls_protocol.errors import Action, AgentlsError

_T = TypeVar("_T")

Opt = Annotated[_T | None, Field(exclude_if=lambda value: value is None)]
"""A field that is left out when it has no value. A plain `X | None` is sent as null."""

Open = Annotated[
    _T,
    GetPydanticSchema(lambda literal, handler: core_schema.union_schema([handler(literal), core_schema.str_schema()])),
]
"""An enum to which later releases may add values."""


MAX_TURN_RULES = 10_000
MAX_RULES_LENGTH = 4_000_000


def _short_enough(rules: list[str]) -> list[str]:
    if sum(map(len, rules)) > MAX_RULES_LENGTH:
        raise ValueError(f"the rules may have {MAX_RULES_LENGTH:,} characters in all")
    return rules


SHORT_RULES = AfterValidator(_short_enough)
TurnRules = Annotated[list[str], Field(max_length=MAX_TURN_RULES), SHORT_RULES]


class Model(BaseModel):
    """Something the daemon sends. Readers ignore fields that they do not know."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,  # most types are never used in one daemon's life
    )


class Params(Model):
    """Something the daemon receives. Unknown fields are refused: a typo must not widen a revert."""

    model_config = ConfigDict(extra="forbid")


class SessionParams(Params):
    session_id: str


class PatientParams(Params):
    """Of a request that sets the model to work."""

    patience: Opt[float] = Field(default=None, ge=0, le=MAX_PATIENCE)
    """Seconds for which the turn waits out a failure of the provider or the network, and then goes on."""


class WorkspaceParams(Params):
    workspace: Opt[str] = None
    """An absolute path."""


class Empty(Model):
    pass


class Items(Model, Generic[_T]):
    items: list[_T]


class Page(Model, Generic[_T]):
    items: list[_T]
    next_cursor: str | None
    """Pass it as `cursor` for the next page; null on the last one."""


class Remedy(Model):
    """Something that the user can do about an error or an outcome. Offer those whose action you know."""

    action: Open[Action]
    label: str
    """For a button."""
    provider: Opt[str] = None
    """With `set-key`: whose key is at fault."""


class Error(Model):
    type: str
    """One of the [error types](#error-types). Later releases may add more."""
    message: str
    remedies: Opt[list[Remedy]] = None
    """The best first."""
    provider: Opt[str] = None
    """The provider whose request failed."""

    @classmethod
    def of(cls, error: AgentlsError) -> Self:
        return cls(type=error.type, message=error.message, provider=error.provider)


class Unknown(Model):
    """A message or part of a type from a later release."""

    id: str
    type: str


def _by_type(*known: str) -> Discriminator:
    """Picks a union's member by its `type`, and the one tagged `unknown` for any other."""

    def tag(value: Any) -> str:
        found = value.get("type") if isinstance(value, dict) else value.type
        return found if found in known else "unknown"

    return Discriminator(tag)
