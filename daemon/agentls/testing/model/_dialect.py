"""What the four wires' server sides share."""

import base64
import hashlib
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

from agentls.testing.model._request import Reading, Request
from agentls.testing.model._script import Call, Drop, Failure, Finish, Gate, Hosted, Raw, Reasoning, Reply
from agentls_protocol.messages import Tokens

Kind = Literal["text", "reasoning"]
Piece = bytes | Gate | Drop

_OUR_SIGNATURE = base64.b64encode(b"scripted:").decode()
_IMAGE_MAGIC = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8", "image/gif": b"GIF8", "image/webp": b"RIFF"}


class Refusal(Exception):
    """The real provider would answer this request with a 400."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Refusal(complaint)


def require_match(pattern: str, value: str, what: str) -> None:
    require(re.fullmatch(pattern, value), f"{what} {value!r} does not match {pattern}")


def require_known(fields: Mapping[str, Any], known: str, where: str) -> None:
    unknown = fields.keys() - known.split()
    require(not unknown, f"{where} has unknown fields: {', '.join(sorted(unknown))}")


def require_plain_object(name: str, schema: Mapping[str, Any]) -> None:
    require(schema.get("type") == "object", f"the schema of {name} must have type object")
    require(not schema.keys() & {"anyOf", "oneOf", "allOf"}, f"the schema of {name} has a union at the top level")


def read_image(media_type: str, encoded: str, limit: int) -> bytes:
    require(len(encoded) <= limit, f"an image exceeds {limit} bytes")
    data = base64.b64decode(encoded, validate=True)
    require(media_type in _IMAGE_MAGIC and data.startswith(_IMAGE_MAGIC[media_type]), f"an image is no {media_type}")
    return data


def read_data_url(url: str) -> bytes:
    media_type, _, encoded = url.removeprefix("data:").partition(";base64,")
    return read_image(media_type, encoded, 20_000_000)


def sse(data: Any, event: str | None = None) -> bytes:
    line = json.dumps(data, separators=(",", ":"))
    return (f"event: {event}\ndata: {line}\n\n" if event else f"data: {line}\n\n").encode()


class Dialect(ABC):
    """One wire as its provider speaks it. An instance writes one reply."""

    wire: ClassVar[str]
    path: ClassVar[str]
    """A pattern for the paths that it serves."""

    def __init__(self, model: str, ids: Iterator[int]) -> None:
        self.model = model
        self.ids = ids
        self.called = False

    @classmethod
    @abstractmethod
    def read(cls, request: Request) -> Reading:
        """Raises `Refusal` for a request that the provider would refuse."""

    @staticmethod
    @abstractmethod
    def error(failure: Failure) -> Any: ...

    @classmethod
    def sign(cls, model: str, content: str) -> str:
        digest = hashlib.sha256(ascii((cls.wire, model, content)).encode()).digest()
        return _OUR_SIGNATURE + base64.b64encode(digest[:18]).decode()

    @classmethod
    def require_signed(cls, signature: str | None, model: str, content: str) -> None:
        """A signature from a recording cannot be verified, and passes."""
        require(signature, "a signature is missing")
        foreign = not str(signature).startswith(_OUR_SIGNATURE)
        require(foreign or signature == cls.sign(model, content), "invalid signature: other content, or another model")

    def stream(self, reply: Reply, prompt_size: int) -> Iterator[Piece]:
        yield self.begin(reply.usage)
        kind: Kind | None = None
        said: list[str] = []
        size = 0
        for item in reply.items:
            if isinstance(item, Gate | Drop | Raw):
                yield item.data if isinstance(item, Raw) else item
                continue
            next_kind: Kind | None = "text" if isinstance(item, str) else None
            if isinstance(item, Reasoning):
                next_kind, item = "reasoning", item.text
            if kind and kind != next_kind:
                yield self.end_part(kind, "".join(said))
                said = []
            if next_kind and kind != next_kind:
                yield self.start_part(next_kind)
            kind = next_kind
            size += len(str(item))
            if isinstance(item, Call):
                yield from self._call(item)
            elif isinstance(item, Hosted):
                yield self.hosted(item)
            elif kind:
                said.append(item)
                yield self.delta(kind, item)
        if kind:
            yield self.end_part(kind, "".join(said))
        if reply.finish:
            yield self.finish(reply.finish, reply.usage or Tokens(input=prompt_size // 4, output=-(-size // 4)))

    def _call(self, call: Call) -> Iterator[Piece]:
        self.called = True
        arguments = call.input if isinstance(call.input, str) else json.dumps(call.input)
        call_id = f"call_{next(self.ids)}" if call.id is None else call.id
        first, second = self.call(
            call_id, call.name, arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        )
        yield first
        if call.pause:
            yield call.pause
        yield second

    def begin(self, usage: Tokens | None) -> bytes:
        return b""

    def start_part(self, kind: Kind) -> bytes:
        return b""

    @abstractmethod
    def delta(self, kind: Kind, text: str) -> bytes: ...

    def end_part(self, kind: Kind, text: str) -> bytes:
        return b""

    @abstractmethod
    def call(self, call_id: str, name: str, head: str, tail: str) -> tuple[bytes, bytes]:
        """The call up to the middle of its arguments, and the rest."""

    @abstractmethod
    def hosted(self, call: Hosted) -> bytes: ...

    @abstractmethod
    def finish(self, reason: Finish, usage: Tokens) -> bytes: ...
