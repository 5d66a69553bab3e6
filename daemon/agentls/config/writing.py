"""Changing the user's settings file, with its comments and layout kept."""

import os
import stat
import threading
import tomllib
from contextlib import suppress
from typing import Any

from agentls.config.parsing import decode, read_file
from agentls.config.settings import Keys, merge
from agentls.platform.filesystem import sync_data, sync_path

_changing = threading.Lock()


def change_settings(file: str, changes: dict[Keys, str]) -> None:
    """Raises OSError or ValueError. A file that is a link, as into a repository of dotfiles, stays one."""
    file, mode = os.path.realpath(file), 0o600
    with _changing:
        text = decode(read_file(file) or b"")
        for keys, value in changes.items():
            text = _with(text, keys, value)
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(os.stat(file).st_mode)
            os.close(os.open(file, os.O_WRONLY))  # a rename would get past a file that is read-only
        replace_file(file, text.encode(), mode)


def _with(text: str, keys: Keys, value: str) -> str:
    import tomlkit

    change: Any = value
    for each in reversed(keys):
        change = {each: change}
    table = document = tomlkit.parse(text)
    for each in keys[:-1]:
        if each not in table and not isinstance(table, tomlkit.items.InlineTable):
            # Among dotted keys, tomlkit would put the new header above lines that are not that table's.
            changed = f"{text.rstrip()}\n\n{tomlkit.dumps(change)}".lstrip("\n")
            break
        if each not in table:
            table[each] = tomlkit.inline_table()
        table = table[each]
    else:
        table[keys[-1]] = value
        changed = tomlkit.dumps(document)
    if tomllib.loads(changed) != merge(tomllib.loads(text), change):
        raise ValueError("other settings in it would change")
    return changed


def replace_file(file: str, data: bytes, mode: int) -> None:
    """All or nothing, also across a crash or a power cut."""
    folder, draft = os.path.dirname(file), f"{file}.agentls-new"
    os.makedirs(folder, 0o700, exist_ok=True)
    with suppress(FileNotFoundError):
        os.unlink(draft)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as out:
        out.write(data)
        out.flush()
        sync_data(out.fileno())
    os.replace(draft, file)
    sync_path(file)
