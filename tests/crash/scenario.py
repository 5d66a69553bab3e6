"""The work that a daemon is killed in, and a user who remembers all that the daemon told them."""

import itertools
import re
from contextlib import aclosing

import anyio

from agentls.testing.editor import FakeEditor
from agentls.testing.model import Call, Gate, Reasoning, Reply
from agentls_client._stream import subscribe
from agentls_client._wire import Endpoint
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Delta, Event
from tests.crash import checks
from tests.crash.files import FILES, NEW, REVERTED
from tests.helpers.views import is_summary

_PATCH = """\
*** Begin Patch
*** Update File: patched.txt
@@
 old
+added
*** Delete File: doomed.txt
*** Add File: born.txt
+born
*** Update File: leaving.txt
*** Move to: new/arrived.txt
@@
 old
+added
*** End Patch"""


def _edit(path):
    return Call("edit", {"path": path, "old_string": "old\n", "new_string": "old\nadded\n"})


def _shell(name, command, **options):
    return Call("shell", {"command": f"echo {name} >> ../ledger; {command}", **options})


def _cell(name):
    return Call("cell", {"code": f"import os; os.system('echo {name} >> ../ledger; setsid sleep 300 &'); print('ran')"})


STEPS = {
    "look": [
        Reasoning("Where is it?"),
        Call("read", {"path": "edited.txt"}),
        Call("read", {"path": "linked.txt"}),
        Call("todo", {"todos": [{"text": "Look"}]}),
    ],
    "edit": [
        _edit("edited.txt"),
        Call("write", {"path": "deep/er/made.txt", "content": NEW}),
        Call("edit", {"path": "linked.txt", "old_string": "old\n", "new_string": ""}),
    ],
    "patch": [Call("apply_patch", {"patch": _PATCH})],
    "run": [
        _shell("job", "setsid sleep 300 & sleep 300", background=True),
        _shell("move", "mv from.txt to.txt; echo moved"),
    ],
    "delegate": [Call("delegate", {"tasks": ["Act child"]})],
    "child": [_edit("childs.txt")],
    "revert": [_edit("reverted.txt"), Call("write", {"path": "also/reverted.txt", "content": NEW})],
    "buffer": [_edit("open.txt")],
    "question": [Call("question", {"question": "Which?"})],
    "shell_again": [_shell("again", "echo ran")],
    "mcp": [Call("ledger_note", {"name": "mcp"})],
    "mcp_again": [Call("ledger_note", {"name": "again"})],
    "cell": [_cell("cell")],
    "cell_again": [_cell("again")],
    "rename": [Call("navigate", {"action": "rename", "path": "cart.py", "symbol": "total", "new_name": "amount"})],
    "symbols": [Call("navigate", {"action": "references", "path": "cart.py", "symbol": "TAX"})],
}


class Script:
    """Answers by the request alone, so that it needs no memory of what a dead daemon got."""

    def __init__(self):
        self.gates = {}
        self._numbers = itertools.count()

    def __call__(self, request):
        if is_summary(request):
            return Reply("## Objective\n", "Survive.")
        for role, text in reversed(request.messages):
            if role == "tool":
                return Reply("Done", ".")
            if role == "user" and (acts := re.findall(r"Act (\w+)", text)):
                break
        if acts[-1] == "talk":
            gate = self.gates[word := f"Word{next(self._numbers)} "] = Gate()
            return Reply(word, gate, "by ", "word. " * 200)
        return Reply(*STEPS.get(acts[-1], ["Hello."]))


class Player:
    """One user, with a session and a workspace."""

    ACTS = ("talk", "look", "edit", "patch", "run", "delegate", "revert", "buffer", "question", "compact", "fork")
    FILES = FILES
    CREATION = {"mode": "ask"}
    IMPORTS = ()
    """What the daemon will load."""
    FOREIGN = r"^/(trail|home/logs)|/(ledger|workspace/open\.txt)$"
    """The paths that a power cut spares: the test's own records, and the files that the editor saves."""

    def __init__(self, folder, env, script):
        self.workspace = folder / "workspace"
        self.ledger = folder / "ledger"
        self.twin = folder / "twin"
        self.session_id = None
        self.sent = []
        """The params of each prompt, acknowledged or not."""
        self.acknowledged = []
        """Each request that was answered, as (method, params, result)."""
        self.heard = []
        self.reverted = None
        """Once a revert was asked for, the versions that its files may all have."""
        self._env = env
        self._script = script
        self.workspace.mkdir(parents=True)
        for name, (before, _) in self.FILES.items():
            if before is not None:
                (self.workspace / name).parent.mkdir(exist_ok=True)
                (self.workspace / name).write_text(before)
        self.ledger.touch()
        self.twin.hardlink_to(self.workspace / "linked.txt")

    def settings(self):
        return ""

    def checks(self):
        return checks.FOR_EACH_USER

    async def play(self, acts, *, stop_at=("connection.lost", "daemon.not-running")):
        """Returns at the end, or at an error of one of these types."""
        try:
            self._editor = await FakeEditor.connect(self._env, self.workspace, serves=["save"])
            async with aclosing(self._editor), anyio.create_task_group() as tasks:
                created = await self._call("session.create", workspace=str(self.workspace), **self.CREATION)
                self.session_id = created["id"]
                await tasks.start(self._listen)
                for act in acts:
                    await (getattr(self, f"_{act}")() if hasattr(self, f"_{act}") else self._prompt(act))
                tasks.cancel_scope.cancel()
        except* AgentlsError as errors:
            if any(error.type not in stop_at for error in errors.exceptions):
                raise

    async def _call(self, method, **params):
        result = await self._editor.call(method, **params)
        self.acknowledged.append((method, params, result))
        return result

    async def _ask(self, method, **params):
        return await self._call(method, sessionId=self.session_id, **params)

    async def _finish(self, admitted):
        result = await self._ask("session.wait", inputId=admitted["id"])
        if result["outcome"] != "completed":
            raise AgentlsError(result["error"]["type"], result["error"]["message"])
        await self._ask("session.wait")

    async def _prompt(self, act, **params):
        self.sent.append({"id": f"prompt-{len(self.sent)}", "text": f"Act {act}", **params})
        await self._finish(await self._ask("session.prompt", **self.sent[-1]))

    async def _talk(self):
        await self._prompt("talk", attachments=[{"type": "file", "path": str(self.workspace / "edited.txt")}])

    async def _patch(self):
        await self._ask("session.update", model="scripted/gpt-test")
        await self._prompt("patch")

    async def _revert(self):
        await self._prompt("revert")
        for method, params, version in ("changes.revert", {"paths": REVERTED}, 0), ("changes.restore", {}, 1):
            self.reverted = {0, 1}
            if conflicts := (await self._ask(method, **params))["conflicts"]:
                raise AgentlsError("file.left", conflicts[0]["reason"])
            self.reverted = {version}

    async def _buffer(self):
        await self._editor.open("open.txt")
        await self._prompt("buffer")

    async def _compact(self):
        await self._prompt("hello")
        await self._prompt("talk")
        await self._finish(await self._ask("session.compact"))

    async def _fork(self):
        fork = await self._ask("session.fork")
        self.acknowledged.pop()  # it may be gone from here on
        await self._call("session.delete", sessionId=fork["id"])

    async def _listen(self, task_status):
        async with aclosing(subscribe(Endpoint(self._env, "full", start=False), self.session_id, 0)) as items:
            async for item in items:
                if isinstance(item, int):
                    task_status.started()
                elif isinstance(item, Delta) and item.text in self._script.gates:
                    self._script.gates.pop(item.text).open()
                elif isinstance(item, Event):
                    self.heard.append(item)
                    if item.type == "ask.opened":
                        answer = "always" if item.data["tool"] == "write" else "once"
                        await self._call("ask.answer", askId=item.data["id"], answer=answer)


class WithPatchedOpen(Player):
    FOREIGN = rf"{Player.FOREIGN}|^/user-\d+/workspace/patched\.txt$"

    async def _patch(self):
        await self._editor.open("patched.txt")
        await super()._patch()
