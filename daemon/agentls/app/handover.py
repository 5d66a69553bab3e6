"""When a daemon whose install has changed makes way by itself. A new client does not wait for that."""

import time

from agentls import installation
from agentls.server.client import Daemon

SETTLE_SECONDS = 4
"""Connected clients start the next daemon at once, so the installer must have had time to finish."""
GONE_SECONDS = 60
"""They get this long while there is no install, as when pipx builds one anew."""


class Handover:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._stamp = installation.stamp()
        self._since = time.monotonic()

    def is_due(self) -> bool:
        """Call it at each tick."""
        if not installation.change():
            return False
        stamp, now = installation.stamp(), time.monotonic()
        if stamp != self._stamp:
            self._stamp, self._since = stamp, now
        if self._daemon.busy():
            return False
        return not self._daemon.clients or now - self._since >= (
            SETTLE_SECONDS if installation.exists() else GONE_SECONDS
        )
