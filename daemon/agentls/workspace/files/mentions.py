"""`@path`, `@path:10-20`, `@"a path"` and `@server:uri` in a prompt. An `@word` that names nothing is only text."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from anyio import to_thread

from agentls.process.relocation import reach
from agentls.workspace.files.files import Files
from agentls.workspace.files.paths import FileId, resolve
from agentls_protocol.errors import AgentlsError
from agentls_protocol.files import Mention
from agentls_protocol.messages import Attachment

MAX_CANDIDATES = 1000
MAX_LENGTH = 1024
MAX_PUNCTUATION = 8
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_CANDIDATE = re.compile(
    rf"""(?<![^\s(\[{{"'“‘])@(?:"((?:[^"\\]|\\.){{1,{MAX_LENGTH}}})"(:\d+(?:-\d+)?)?|(\S{{1,{MAX_LENGTH}}}))"""
)
_RANGE = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_RESOURCE = re.compile(r"([^:]+):[A-Za-z][A-Za-z0-9+.-]*:.+")
_ENDING = re.compile(r"""(?:[.,;:!?)\]}"'”’`]|['’]s)$""")
"""What ends a sentence rather than a URI, which cannot be looked for as a file can."""
_POSSESSIVE = re.compile(r"['’]s$")


async def with_mentions(
    files: Files,
    text: str,
    given: list[Attachment],
    workspace: Path,
    client_id: str | None,
    servers: Collection[str],
) -> list[Attachment]:
    """The given attachments, then those of the text's mentions that are not among them."""

    def key(each: Attachment) -> object:
        if each.type != "file" or not each.path:
            return each.path
        return str(files.resolve(each.path, workspace)), each.start_line, each.end_line

    attachments, known = list(given), set(map(key, given))
    for mention in await to_thread.run_sync(find_mentions, text, workspace, files.open_files(client_id), servers):
        spelling = text[mention.start : mention.end]
        # An ACP editor sends a mentioned file's text, labelled as the mention is spelt.
        if known.isdisjoint((key(mention.attachment), spelling[1:])):
            known.add(key(mention.attachment))
            attachments.append(mention.attachment.model_copy(update={"mention": spelling}))
    return attachments


def still_mentioned(attachments: list[Attachment], text: str) -> list[Attachment]:
    """Less those whose mention the user has taken out of the text, or changed to another."""
    return [
        each
        for each in attachments
        if not each.mention
        or re.search(rf"""{re.escape(each.mention)}(?:(?<=["'])|(?:['’]s)?[^\w\s]{{0,8}}(?!\S))""", text)
    ]


def find_mentions(text: str, workspace: Path, buffers: Collection[FileId], servers: Collection[str]) -> list[Mention]:
    """Blocking. Offsets are in characters."""
    mentions: list[Mention] = []
    for offset, found in islice(_candidates(text), MAX_CANDIDATES):
        if mentions and offset + found.start() < mentions[-1].end:
            continue
        for name, lines, end in _readings(found):
            if (
                (resource := _RESOURCE.fullmatch(name))
                and resource[1] in servers
                and (found[1] or not _ENDING.search(name))
            ):
                attachment = Attachment(type="resource", path=name)
                mentions.append(Mention(start=offset + found.start(), end=offset + end, attachment=attachment))
                break
            with suppress(AgentlsError, OSError, ValueError):
                file = resolve(name, workspace, buffers)
                if file in buffers or (
                    isinstance(file, Path) and (os.path.isfile(reach(file)) or os.path.isdir(reach(file)))
                ):
                    first, last = sorted(max(int(line), 1) for line in lines) if lines else (None, None)
                    attachment = Attachment(type="file", path=name, start_line=first, end_line=last)
                    mentions.append(Mention(start=offset + found.start(), end=offset + end, attachment=attachment))
                    break
    return mentions


def spell_mention(name: str, first: int | None = None, last: int | None = None) -> str:
    if re.search(r'[\s"]', name) or not re.search(r"\w", name) or (_RESOURCE.fullmatch(name) and _ENDING.search(name)):
        name = '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", name))
    first = first or (last and 1)
    return f"@{name}{f':{first}' if first else ''}{f'-{last}' if last and last != first else ''}"


def _candidates(text: str) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with its line's offset. Code in a fence is pasted, not said."""
    offset, fence = 0, ""
    for line in text.split("\n"):
        if marks := _FENCE.match(line):
            fence = marks[1] if not fence else "" if marks[1].startswith(fence) else fence
        elif not fence and "@" in line:
            # One search of a huge line would keep the event loop's thread waiting.
            matches = (_CANDIDATE.match(line, at.start()) for at in re.finditer("@", line))
            yield from ((offset, found) for found in matches if found)
        offset += len(line) + 1


def _readings(found: re.Match[str]) -> Iterator[tuple[str, tuple[str, ...], int]]:
    """The names that it could be, the longest first, each with its first and last line and where it ends."""
    if found[1]:
        ranged = _RANGE.fullmatch(f"_{found[2] or ''}")
        yield re.sub(r"\\(.)", r"\1", found[1]), (ranged[2], ranged[3] or ranged[2]) if ranged else (), found.end()
        return
    word = found[3]
    for _ in range(MAX_PUNCTUATION):
        if not re.search(r"\w", word):  # "@." and "@/" are no mentions of those folders
            return
        end = found.start(3) + len(word)
        if not re.search(r"/\.+$", word):  # nor is the full stop after "@src/" a part of it
            yield word, (), end
        if ranged := _RANGE.fullmatch(word):
            yield ranged[1], (ranged[2], ranged[3] or ranged[2]), end
        if word[-1].isalnum() and not _POSSESSIVE.search(word):
            return
        word = word[:-1]
