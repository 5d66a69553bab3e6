"""The checks by which the scripted model refuses what a provider would."""

import base64
import re
from collections.abc import Mapping
from typing import Any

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


def read_image(media_type: str, encoded: str, limit: int = 20_000_000) -> bytes:
    require(len(encoded) <= limit, f"an image exceeds {limit} bytes")
    data = base64.b64decode(encoded, validate=True)
    require(media_type in _IMAGE_MAGIC and data.startswith(_IMAGE_MAGIC[media_type]), f"an image is no {media_type}")
    return data


def read_data_url(url: str) -> bytes:
    media_type, _, encoded = url.removeprefix("data:").partition(";base64,")
    return read_image(media_type, encoded)
