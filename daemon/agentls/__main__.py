"""The daemon's process. It wins the election before it imports anything slow, so losing costs little."""

import gc
import os
import sys

from agentls import installation
from agentls.app import election
from agentls.platform import lifecycle
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError


def main(*, detached: bool = False) -> int:
    """Serves until stopped or idle. If it is `detached`, the end of stdout says that it listens."""
    locations = Locations()
    try:
        if election.win(locations):
            _serve(locations, detached)
        elif not detached:
            raise AgentlsError("daemon.running", "A daemon is running already. End it with `agentls daemon stop`.")
    except OSError as error:
        print(f"The daemon cannot start: {error}", file=sys.stderr)
        return 1
    except AgentlsError as error:
        print(f"{error.type}\0{error.message}" if detached else error.message, file=sys.stderr)
        return 1
    return 0


def _serve(locations: Locations, detached: bool) -> None:
    lifecycle.raise_descriptor_limit()
    lifecycle.keep_heap_small()
    # Where these happen to be installed, sqlite-utils would load them, which can double our start-up time and memory.
    sys.modules.update(numpy=None, pandas=None)  # type: ignore[call-overload]
    gc.disable()  # what the imports make lives for ever: scanning it is time lost, now and later
    import threading

    from agentls.app.daemon import run

    sys.meta_path.insert(0, installation.ImportGuard)
    gc.freeze()
    gc.enable()
    sys.setswitchinterval(0.00005)  # beside a busy thread, the event loop waits this long after each system call

    def ready() -> None:
        if detached:
            os.chdir("/")
            log = os.open(locations.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
        else:
            print(f"Listening on {locations.socket}", flush=True)
        # The first prompt should not wait for this import, nor the first client.
        threading.Thread(target=__import__, args=["agentls.providers.network"]).start()

    run(locations, ready)


if __name__ == "__main__":
    if "--detach" in sys.argv:
        lifecycle.detach([sys.executable, *sys.orig_argv[1:-1], "--detached"])
    sys.exit(main(detached="--detached" in sys.argv))
