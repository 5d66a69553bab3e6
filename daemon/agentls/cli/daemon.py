"""`agentls daemon`: the daemon's life cycle, by hand."""

import argparse
import json
import os
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from agentls_protocol._control import daemon_status, exchange, stop_daemon
from agentls_protocol._locations import Locations
from agentls_protocol._transport import connect
from agentls_protocol.errors import AgentlsError

_EXAMPLES = """\
examples:
  agentls daemon status --json | jq .pid
  agentls daemon logs --follow
  AGENTLS_HOME=/tmp/scratch agentls daemon serve"""


def daemon(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "agentls daemon",
        description="You seldom need these: any client starts the daemon, and it exits when idle.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    actions = parser.add_subparsers(required=True, metavar="ACTION", title="actions")
    made = {}
    for action in (_start, _stop, _status, _logs, _serve):
        made[action] = actions.add_parser(action.__name__[1:], help=action.__doc__, description=action.__doc__)
        made[action].set_defaults(action=action)
    for action in (_start, _stop, _status):
        made[action].add_argument("--json", action="store_true", help="print the status as JSON")
    made[_stop].add_argument("--if-idle", action="store_true", help="refuse while a session has work in hand")
    made[_logs].add_argument("-n", "--lines", type=int, default=200, metavar="N", help="how many (default: 200)")
    made[_logs].add_argument("-f", "--follow", action="store_true", help="keep printing new lines")
    options = parser.parse_args(arguments or ["--help"])
    return int(options.action(options))


def _start(options: argparse.Namespace) -> int:
    """Start the daemon, unless it is running."""
    _print_status(json.loads(exchange(connect("lines"), "daemon.status", b"{}")), options)
    return 0


def _status(options: argparse.Namespace) -> int:
    """Say whether the daemon runs, and exit 1 if not. Never starts it."""
    status = daemon_status()
    _print_status(status, options)
    return 0 if status else 1


def _stop(options: argparse.Namespace) -> int:
    """Stop the daemon. Running sessions are interrupted, and can be resumed."""
    try:
        status = stop_daemon(force=not options.if_idle)
    except AgentlsError as error:
        if error.type != "daemon.busy":
            raise
        advice = "Sessions or their jobs are at work. Wait for them, or leave out --if-idle."
        raise AgentlsError(error.type, advice) from None
    if status and not options.json:
        interrupted = f" Sessions interrupted: {status['running']}." if status["running"] else ""
        ended = f" Jobs ended: {status['jobs']}." if status.get("jobs") else ""
        print(f"Stopped the daemon (pid {status['pid']}).{interrupted}{ended}")
    else:
        _print_status(None, options)
    return 0


def _logs(options: argparse.Namespace) -> int:
    """Print the end of the daemon's log."""
    from agentls_client._terminal.sanitize import harmless

    path, count = Locations().log, min(max(options.lines, 0), sys.maxsize)
    if not os.path.exists(path):
        print(f"There is no log yet at {path}.", file=sys.stderr)
        return 0
    while True:
        with open(path, errors="replace") as log:
            print(harmless("".join(deque(log, maxlen=count))), end="", flush=True)
            if not options.follow:
                return 0
            while not _rotated(path, log.fileno()):
                time.sleep(0.2)
                print(harmless(log.read()), end="", flush=True)
        count = sys.maxsize


def _serve(options: argparse.Namespace) -> int:
    """Be the daemon, in the foreground."""
    from agentls.__main__ import main

    return main()


def _print_status(status: dict[str, Any] | None, options: argparse.Namespace) -> None:
    if options.json:
        print(json.dumps(status or {"pid": None, "version": None, "socket": Locations().socket}))
    elif status is None:
        print("The daemon is not running.")
    else:
        print(f"The daemon is running: pid {status['pid']}, version {status['version']}.")
        if "outdated" in status:
            print(status["outdated"])
        rows = {"jobs": "unknown"} | status | {"clients": status["clients"] - 1, "at work": status["running"]}
        for name in ("clients", "at work", "jobs", "socket", "config", "database", "log"):
            print(f"  {name:<10}{rows[name]}")
        for server in status.get("languageServers", ()):
            from agentls_client._terminal.sanitize import harmless

            where = f"{'in the sandbox, ' * server['sandboxed']}for {server['workspace']}"
            print(harmless(f"  {'server':<10}{server['name']}, pid {server['pid']}, {where}"))


def _rotated(path: str, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        return not os.path.samestat(os.stat(path), os.fstat(descriptor))
    return False
