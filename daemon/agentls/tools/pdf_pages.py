"""Prints some pages of a PDF as JSON.

It runs as a process of its own: PDFium is not safe in threads, and a bad file can hang or crash it.
Arguments: the file, the first page, how many pages, the first character, and how many characters.
"""

import base64
import io
import json
import sys
from typing import Any

from agentls.platform.lifecycle import limit_memory

MAX_MEMORY = 2**30
_MAX_IMAGES = 4
_SIDE = 1400
"""Pixels."""


def extract(path: str, first: int, count: int, column: int, room: int) -> dict[str, Any]:
    import pypdfium2 as pdfium  # type: ignore[import-untyped]

    try:
        document = pdfium.PdfDocument(path)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
        return {"error": "is a PDF that needs a password" if locked else "is a damaged PDF, and cannot be opened"}
    total = len(document)
    if first > total:
        return {"error": f"has {total} pages, so page {first} is past the end"}
    first = first if first > 0 else max(1, total + first + 1)
    texts, images = list[str](), list[str]()
    for number in range(first, min(total, first + count - 1) + 1):
        try:
            page = document[number - 1]
            text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").replace("\x02", "-\n").strip()
        except pdfium.PdfiumError:
            page, text = None, "(This page is damaged.)"
        start = column - 1 if number == first else 0
        if start > len(text):
            return {"error": f"has {len(text)} characters on page {number}, so column {column} is past the end"}
        if texts and (len(text) + 40 > room or (not text and len(images) == _MAX_IMAGES)):
            break
        if page is not None and (not text or (count == 1 and not start)):
            images.append(_picture(page))
        shown = text[start : start + room] if text else "(It has no text, and comes as an image.)"
        if (end := start + room) < len(text):
            shown += f"… ({len(text) - end:,} more characters: read with offset {number}, column {end + 1})"
        texts.append(f"--- page {number} ---\n{shown}")
        room -= len(texts[-1]) + 1
    return {"text": "\n".join(texts), "images": images, "first": first, "last": first + len(texts) - 1, "total": total}


def _picture(page: Any) -> str:
    image = page.render(scale=_SIDE / max(*page.get_size(), 1)).to_pil().convert("RGB")
    image.save(data := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(data.getvalue()).decode()


if __name__ == "__main__":
    limit_memory(MAX_MEMORY)
    print(json.dumps(extract(sys.argv[1], *map(int, sys.argv[2:]))))
