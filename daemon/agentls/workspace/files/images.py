"""Images, made to fit what every provider accepts."""

import io
import zlib
from math import ceil
from typing import TYPE_CHECKING

from agentls.providers.types import Image
from agentls_protocol.errors import AgentlsError

if TYPE_CHECKING:
    from PIL import Image as pillow

MAX_SIDE = 1568
"""Pixels. Providers scale larger images down themselves, or refuse them."""
MAX_BYTES = 1_500_000
MAX_PIXELS = 80_000_000
MAX_UNPACKED_PIXELS = 50_000_000
"""Each takes up to four bytes. A JPEG is unpacked at a smaller size."""
_AS_THEY_ARE = {"PNG": "image/png", "JPEG": "image/jpeg", "WEBP": "image/webp"}
_FORMATS = (*_AS_THEY_ARE, "GIF", "BMP", "TIFF")
_PNG = b"\x89PNG\r\n\x1a\n"
_SIGNATURES = (_PNG, b"\xff\xd8\xff", b"GIF87a", b"GIF89a", b"II*\0", b"MM\0*")
_EXIF_ORIENTATION = 0x0112


def is_image(data: bytes) -> bool:
    webp = data.startswith(b"RIFF") and data[8:12] == b"WEBP"
    bmp = data.startswith(b"BM") and data[6:10] == b"\0\0\0\0"
    return data.startswith(_SIGNATURES) or webp or bmp


def fit_image(data: bytes) -> Image:
    """Blocks. An image that fits already comes back untouched."""
    from PIL import Image as pillow
    from PIL import ImageOps, UnidentifiedImageError

    data = _without_damaged_extras(data) if data.startswith(_PNG) else data
    try:
        image: pillow.Image = pillow.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise AgentlsError("image.invalid", f"The image is too large: {image.width} by {image.height} pixels.")
        kind, size = image.format or "", image.size
        image.draft(None, (MAX_SIDE, MAX_SIDE))
        if image.width * image.height > MAX_UNPACKED_PIXELS:
            most = f"Only a JPEG may have over {MAX_UNPACKED_PIXELS:,}"
            raise AgentlsError("image.invalid", f"The image is too large: {size[0]} by {size[1]} pixels. {most}.")
        image.load()
        plain = image.getexif().get(_EXIF_ORIENTATION, 1) == 1 and not getattr(image, "is_animated", False)
        if kind in _AS_THEY_ARE and plain and max(size) <= MAX_SIDE and len(data) <= MAX_BYTES:
            return Image(_AS_THEY_ARE[kind], data)
        image = _reduced(image)
        ImageOps.exif_transpose(image, in_place=True)
    except pillow.DecompressionBombError:
        raise AgentlsError("image.invalid", f"The image is too large: far over {MAX_PIXELS:,} pixels.") from None
    except UnidentifiedImageError:
        message = "The image is damaged, or is not a PNG, JPEG, GIF, WebP, BMP or TIFF."
        raise AgentlsError("image.invalid", message) from None
    except (OSError, ValueError, SyntaxError) as error:
        raise AgentlsError("image.invalid", f"The image is damaged: {error}.") from None
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    if kind != "JPEG":
        image.save(lossless := io.BytesIO(), "PNG")
        if lossless.tell() <= MAX_BYTES:
            return Image("image/png", lossless.getvalue())
    flat = pillow.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    for quality in (85, 60, 30):
        flat.save(lossy := io.BytesIO(), "JPEG", quality=quality)
        if lossy.tell() <= MAX_BYTES:
            break
    return Image("image/jpeg", lossy.getvalue())


def _reduced(image: "pillow.Image") -> "pillow.Image":
    """In RGB or RGBA, and under twice the size that is wanted. It goes by strips, so that no whole copy is made."""
    from PIL import Image as pillow

    mode, factor = "RGBA" if image.has_transparency_data else "RGB", max(max(image.size) // MAX_SIDE, 1)
    reduced = pillow.new(mode, (ceil(image.width / factor), ceil(image.height / factor)))
    for top in range(0, image.height, rows := 64 * factor):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        reduced.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    reduced.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return reduced


def _without_damaged_extras(png: bytes) -> bytes:
    """Browsers skip an optional chunk with a bad checksum, so such files are common.

    Pillow refuses them, unless `LOAD_TRUNCATED_IMAGES` lets through half an image too, which a provider would refuse.
    """
    kept, start = [_PNG], len(_PNG)
    while start < len(png):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        chunk = png[start:end]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        start = end
    return b"".join(kept)
