"""An MCP server on stdio whose tool `flood` answers with too much, in the way that its argument names."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(id, **params):
    send(id=id, method="elicitation/create", params={"message": "Well?", **params})


def flood(id, how):
    if how == "form":
        return ask(id, requestedSchema={"type": "object", "properties": {"a": {"enum": ["x" * 300_000]}}})
    if how == "address":
        return ask(id, mode="url", elicitationId="1", url="https://example.com/" + "x" * 300_000)
    if how == "questions":
        return [
            ask(id if n == 16 else f"q{n}", requestedSchema={"type": "object", "properties": {}}) for n in range(17)
        ]
    value = {"wide": "[" + "{}," * 10**7 + "0]", "deep": "[" * 300 + "]" * 300, "deeper": "[" * 9999 + "]" * 9999}[how]
    return print(f'{{"jsonrpc":"2.0","id":{json.dumps(id)},"result":{{"structuredContent":{value}}}}}', flush=True)


for line in sys.stdin:
    request = json.loads(line)
    id, method, params = request.get("id"), request.get("method"), request.get("params") or {}
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "flood", "version": "1"}}
        send(id=id, result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list" and sys.argv[1] == "pages":
        send(id=id, result={"tools": [], "nextCursor": str(id)})
    elif method == "tools/list":
        broken = [{"name": f"t{n}", "inputSchema": 1} for n in range(int(sys.argv[1]))]
        send(id=id, result={"tools": [{"name": "flood"}, {"name": "x" * 2000}, *broken]})
    elif method == "tools/call":
        flood(id, params["arguments"]["how"])
    elif not method and not str(id).startswith("q"):  # the answer to a question, whose id was that of its call
        send(id=id, result={"content": [{"type": "text", "text": request["result"]["action"]}]})
    elif method and id is not None:
        send(id=id, error={"code": -32601, "message": "Method not found"})
