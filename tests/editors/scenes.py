"""What happens around a review, for the tests of both editors."""

import json
import re

from agentls.testing.model import Call

JOB = Call("shell", {"command": "sleep 600", "background": True})


class Tap:
    """An `agentls` command that records what an editor sends to the daemon."""

    def __init__(self, folder):
        self.program, self._log = folder / "tapped-agentls", folder / "tapped.log"
        self.program.write_text(f"#!/usr/bin/env bash\nexec agentls \"$@\" < <(tee -a '{self._log}')\n")
        self.program.chmod(0o755)
        self._log.touch()
        self._read = 0

    def listings(self):
        """The params of each `changes.list` since the last look."""
        data, found = self._log.read_bytes(), []
        while header := re.compile(rb"Content-Length: (\d+)\r\n\r\n").search(data, self._read):
            if (end := header.end() + int(header[1])) > len(data):
                break
            message, self._read = json.loads(data[header.end() : end]), end
            found += [message["params"]] if message.get("method") == "changes.list" else []
        return found


def files_asked_for(listings, *, with_hunks=False):
    """Their names, and `all` for a listing of everything."""
    listings = [each for each in listings if not (with_hunks and each.get("brief"))]
    return {path.rpartition("/")[2] for each in listings for path in each.get("paths", ["all"])}
