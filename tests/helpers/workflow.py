"""Plans and reviews, as the scripted model gives them."""

from agentls.testing.model import Call
from tests.helpers.git import commit

PLAN = "# Plan: Raise the limit\n\n1. Set `LIMIT` to 2 in a.py.\n2. Run the tests."


async def planned(agentls, answer=PLAN, **options):
    """A session in which the plan agent has given this answer."""
    agentls.seed({"a.py": "LIMIT = 1\n"})
    chat = await agentls.chat(**{"agent": "plan", "mode": "edits"} | options)
    agentls.model.reply(answer)
    await chat.send("Raise the limit")
    return chat


async def plan_of(chat):
    return (await chat.call("session.get")).get("plan")


def finding(path="a.py", line=2, severity="error", title="It divides by zero", **more):
    return {"path": path, "start_line": line, "severity": severity, "title": title, "body": "Check `b` first.", **more}


def report(*findings, summary="One real fault."):
    return Call("submit", {"summary": summary, "findings": list(findings)})


def faulty_work(agentls):
    """Line 2 of a.py is changed, and not committed."""
    commit(agentls, {"a.py": "def f(a, b):\n    return a\n\n\nprint(f(1, 0))\n"})
    agentls.seed({"a.py": "def f(a, b):\n    return a / b\n\n\nprint(f(1, 0))\n"})
