"""A PDF, by pages."""

import base64
import json
import os
import re
import site
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

import anyio

from agentls import installation
from agentls.providers.types import Image
from agentls.tools import pdf_pages
from agentls.tools.base import Scope, ToolError, ToolResult
from agentls_protocol._transport import python_path

MAX_PAGES = 20
"""Unless more are asked for."""
TIME_LIMIT = 30
_START = re.compile(rb"%PDF-\d")
_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:(-)\s*(\d{1,9})?\s*)?")


def is_pdf(path: Path) -> bool:
    """By its start, or by its name if it is damaged. A text that is only named so is read as text."""
    if not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        head = file.read(1024)
        return bool(_START.match(head)) or ((b"%PDF-" in head or b"\0" in head) and path.suffix.lower() == ".pdf")
    return False


async def read(
    scope: Scope, path: Path, name: str, pages: str | None, first: int | None, count: int | None, column: int | None
) -> ToolResult:
    if pages:
        if not (span := _RANGE.fullmatch(pages)) or int(span[3] or span[1]) < int(span[1]):
            raise ToolError("pages is one page or one range, such as 3 or 3-5.")
        first = int(span[1])
        count = int(span[3]) - first + 1 if span[3] else None if span[2] else 1
    wanted = (first or 1, count if count and count > 0 else MAX_PAGES, max(column or 1, 1), scope.page_size)
    answer = await _extract(scope, path, wanted)
    if "error" in answer:
        raise ToolError(f"{name} {answer['error']}.")
    images = [Image("image/jpeg", base64.b64decode(each)) for each in answer["images"]]
    result = ToolResult(answer["text"], images=images)
    extent = f"Pages {answer['first']}-{answer['last']} of {answer['total']}."
    more = f" For more, read with offset {answer['last'] + 1}." if answer["last"] < answer["total"] else ""
    looks = " With limit 1, a page also comes as an image." if count != 1 and not images else ""
    result.remark(f"\n({extent}{more}{looks})", extent if more or answer["first"] > 1 else "")
    return result


async def _extract(scope: Scope, path: Path, wanted: tuple[int, ...]) -> Any:
    argv = [*installation.module(pdf_pages.__name__), str(path), *map(str, wanted)]
    env = {"PYTHONUSERBASE": site.getuserbase(), "PYTHONPATH": os.pathsep.join(python_path())}
    with anyio.move_on_after(TIME_LIMIT):
        try:
            async with scope.workspace.processes.spawn(argv, cwd="/", env=env, stderr=DEVNULL) as process:
                assert process.stdout
                return json.loads(b"".join([chunk async for chunk in process.stdout]))
        except OSError as error:
            return {"error": f"could not be read: {error.strerror}"}
        except ValueError:
            return {"error": f"is damaged, or takes over {pdf_pages.MAX_MEMORY >> 30} GiB: the reader crashed on it"}
    return {"error": f"could not be read in {TIME_LIMIT} s. Ask for fewer pages"}
