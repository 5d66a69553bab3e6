"""What a dead daemon's writes came to, and making the rest of those that belong together."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agentls.store.changes import PendingWrite
from agentls.text.encoding import decode
from agentls.text.merge import merge3
from agentls.workspace.files import disk
from agentls.workspace.files.paths import from_stored
from agentls_protocol.errors import AgentlsError

log = logging.getLogger(__name__)


def settle(unit: Sequence[PendingWrite]) -> list[bool | None]:
    """Whether each write is made, or None if there is no telling. Blocks, and is safe to kill.

    A unit that has begun is completed, unless a file that still lacks its write has been touched since.
    """
    made = [_is_made(write) for write in unit]
    routes = {write.route for write in unit}
    if any(is_made and write.before != write.after for write, is_made in zip(unit, made, strict=True)):
        # Buffers are edited before any file is written.
        made = [write.route == "unsaved" or is_made for write, is_made in zip(unit, made, strict=True)]
        has_begun = True
    else:
        # An editor may hold a part of it. A buffer that has its edit will agree with the disk, and the others reload.
        has_begun = len(unit) > 1 and "saved" in routes and "unsaved" not in routes
    missing = [write for write, is_made in zip(unit, made, strict=True) if is_made is False]
    if has_begun and missing and None not in made and all(map(_is_untouched, missing)):
        with suppress(AgentlsError, disk.Stale):
            disk.commit([disk.Write(Path(each.path), each.before, each.after, each.new_mode) for each in missing])
            return [True] * len(unit)
    for write in missing:
        if write.cause.new_folder:
            disk.remove_empty_folders(Path(write.path).parent, Path(write.cause.new_folder))
    return made


def _is_made(write: PendingWrite) -> bool | None:
    if not isinstance(path := from_stored(write.path), Path):
        return False
    try:
        found = disk.recover(disk.Write(path, write.before, write.after))
    except (AgentlsError, OSError) as error:
        log.warning("Cannot tidy up after a write to %s: %s", path, error)
        return None
    if found in (write.before, write.after):
        return found == write.after
    if found is None or write.before is None or write.after is None or write.before == write.after:
        return None
    # Someone has changed it since. Their text has the write in it if making that again changes nothing.
    before, after, now = (decode(data).exact for data in (write.before, write.after, found))
    has, lacks = merge3(before, after, now) == now, merge3(after, before, now) == now
    return has if has != lacks else None


def _is_untouched(write: PendingWrite) -> bool:
    """The same bytes are not enough: the user may have put them back."""
    return Path(write.cause.new_folder or write.path).parent.is_dir() and disk.modified(write.path) == write.modified
