"""`agentls call`: one request. A script calls it in a loop, so the usual path does not even import `json`."""

import os
import sys

from agentls.cli.forward import print_usage
from agentls_protocol._control import exchange
from agentls_protocol._transport import MAX_FRAME, connect
from agentls_protocol.errors import AgentlsError

_HELP = """\
usage: agentls call METHOD [JSON]

Sends one request to the daemon, which it starts if need be, and prints the result as JSON. With -
as JSON, the params are read from stdin. An error goes to stderr with its type, and the exit code
is 1. `agentls call rpc.discover` describes every method.

examples:
  agentls call session.list '{"limit": 5}' | jq -r '.items[].title'
  jq -n --arg w "$PWD" '{workspace: $w}' | agentls call session.create -"""


def call(arguments: list[str]) -> int:
    if len(arguments) not in (1, 2) or any(each.startswith("-") and each != "-" for each in arguments):
        return print_usage(_HELP, arguments)
    method, given = (*arguments, "{}")[:2]
    if not (method.isascii() and method.replace(".", "_").replace("/", "_").isidentifier()):
        raise AgentlsError("usage", f"{method!r} is not a method's name. One looks like `session.list`.")
    if len(params := sys.stdin.buffer.read(MAX_FRAME + 1) if given == "-" else os.fsencode(given)) > MAX_FRAME:
        raise AgentlsError("call.failed", f"rpc.too-large: A message may be {MAX_FRAME >> 20} MiB at most.")
    params = params.strip()
    if b"\n" in params or not params.startswith(b"{"):
        params = _on_one_line(params)
    try:
        result = exchange(connect("lines"), method, params)
    except AgentlsError as error:
        _on_one_line(params)
        raise AgentlsError("call.failed", f"{error.type}: {error.message}") from None
    if sys.stdout.isatty():
        import json

        result = json.dumps(json.loads(result), indent=2).encode()  # escaped, so no text can steer the terminal
    sys.stdout.buffer.write(result + b"\n")
    return 0


def _on_one_line(params: bytes) -> bytes:
    import json

    try:
        if len(params) > 2**20:
            from agentls_protocol._json import check_values

            check_values(params)
        value = json.loads(params)
    except (ValueError, RecursionError) as error:
        raise AgentlsError("usage", f"The params are not JSON: {error}.") from None
    if not isinstance(value, dict):
        raise AgentlsError("usage", """The params must be a JSON object, such as '{"limit": 5}'.""")
    return json.dumps(value).encode()
