"""The daemon's process. It wins the election before it imports anything slow, so losing costs little."""

import fcntl
import gc
import os
import sys
import threading
from collections.abc import Callable

from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError


def main(*, detach: bool = False) -> int:
    """Serves until stopped or idle. With `detach`, in the background, and the end of stdout says that it listens."""
    if detach:
        if os.fork():
            os._exit(0)
        os.setsid()
        os.closerange(3, 1024)  # an editor waits for every holder of its pipes
    locations = Locations()
    try:
        if _elect(locations):
            _serve(
                locations,
                lambda: _go_quiet(locations) if detach else print(f"Listening on {locations.socket}", flush=True),
            )
        elif not detach:
            raise AgentlsError("daemon.running", "A daemon is running already. End it with `agentls daemon stop`.")
    except OSError as error:
        print(f"The daemon cannot start: {error}", file=sys.stderr)
        return 1
    except AgentlsError as error:
        print(f"{error.type}\0{error.message}" if detach else error.message, file=sys.stderr)
        return 1
    return 0


def _elect(locations: Locations) -> bool:
    os.makedirs(locations.data_dir, 0o700, exist_ok=True)
    lock = os.open(locations.lock, os.O_RDWR | os.O_CREAT, 0o600)  # held until the process ends, however it ends
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _serve(locations: Locations, on_ready: Callable[[], None]) -> None:
    # Where these happen to be installed, sqlite-utils would load them, which can double our start-up time and memory.
    sys.modules.update(numpy=None, pandas=None)  # type: ignore[call-overload]
    gc.disable()  # what the imports make lives for ever: scanning it is time lost, now and later
    from agentls.app.daemon import run

    gc.freeze()
    gc.set_threshold(10_000)  # at the default, every step would pause for a collection
    gc.enable()

    def ready() -> None:
        on_ready()
        # The first prompt should not wait for this import, nor the first client.
        threading.Thread(target=__import__, args=["agentls.providers.network"]).start()

    run(locations, ready)


def _go_quiet(locations: Locations) -> None:
    os.chdir("/")
    log = os.open(locations.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


if __name__ == "__main__":
    sys.exit(main(detach="--detach" in sys.argv))
