"""A worktree is made, worked in, applied and discarded. And what must hold after a crash in it."""

from pathlib import Path

import anyio

from agentls_protocol.errors import AgentlsError
from tests.crash import checks
from tests.crash.files import FILES, NEW, PATCHED
from tests.crash.scenario import WithPatchedOpen
from tests.helpers.git import git
from tests.helpers.worktrees import everything

_WORKED_ON = ("edited.txt", "deep/er/made.txt", "linked.txt", *PATCHED)


class InAWorktree(WithPatchedOpen):
    CREATION = {"mode": "all", "worktree": True}

    def __init__(self, folder, env, script):
        super().__init__(folder, env, script)
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00Z")  # points name its objects
        for arguments in (["init", "-q", "--template="], ["add", "."], ["commit", "-qm", "First"]):
            git(self.workspace, *arguments, **dates)
        self.repository = everything(self.workspace / ".git")
        self.worktrees = Path(env["AGENTLS_HOME"], "worktrees")
        self.stage = "working"

    def checks(self):
        return CHECKS

    async def _worktree(self):
        await self._prompt("edit")
        await self._patch()
        self.stage = "applying"
        assert not (await self._ask("worktree.apply"))["conflicts"]
        self.stage = "discarding"
        await self._ask("worktree.discard")
        self.stage = "done"


class Resolving(InAWorktree):
    FOREIGN = rf"{InAWorktree.FOREIGN}|^/user-\d+/workspace/deep"

    def checks(self):
        return (checks.nothing_stays_open, a_resolve_can_be_asked_for_again) if self.stage == "resolving" else CHECKS

    async def _resolve(self):
        await self._prompt("edit")
        (self.workspace / "deep/er").mkdir(parents=True)
        (self.workspace / "deep/er/made.txt").write_text("mine\n")
        self.stage = "resolving"
        await self._finish(await self._ask("worktree.resolve"))


def _expected(version):
    return {name: text for name, pair in FILES.items() if (text := pair[version and name in _WORKED_ON]) is not None}


async def the_repository_is_as_it_was(now):
    assert everything(now.player.workspace / ".git") == now.player.repository
    assert now.player.stage != "working" or now.files() == _expected(0), "a file changed before the apply"


async def a_worktree_is_whole_or_gone(now):
    claimed = [each["worktree"] for each in now.sessions if "worktree" in each]
    assert now.player.stage in ("discarding", "done") or len(claimed) == len(now.sessions), "a worktree is gone"
    assert now.player.stage != "done" or not claimed, "a discarded worktree is back"
    for session in now.sessions if claimed else ():
        try:
            diff = await now.client.call("worktree.diff", sessionId=session["id"])
        except AgentlsError as error:
            assert now.lost_power and "before the worktree" in error.message and now.player.stage == "working", error
            await now.client.call("worktree.discard", sessionId=session["id"])
            claimed = []
        else:
            copy = Path(session["worktree"]["path"])
            for name, versions in FILES.items():
                assert ((copy / name).read_text() if (copy / name).exists() else None) in versions, (name, diff)
    with anyio.fail_after(30):  # what a crash has left is removed in the background
        while {path.name for path in now.player.worktrees.glob("*")} != {each["id"] for each in claimed}:
            await anyio.sleep(0.01)


async def an_apply_can_be_finished_and_taken_back(now):
    if now.player.stage == "working":
        return
    assert now.files() in (_expected(0), _expected(1)), f"it is applied in part: {now.events('notice')}"
    assert now.player.stage == "applying" or now.files() == _expected(1), "an apply is gone"
    if "worktree" in await now.ask("session.get"):
        assert not (await now.ask("worktree.apply"))["conflicts"]
    assert now.files() == _expected(1), f"work is missing: {now.files().items() ^ _expected(1).items()}"
    assert not (await now.ask("changes.revert"))["conflicts"]
    assert now.files() == _expected(0), "a change is not under review"


async def a_resolve_can_be_asked_for_again(now):
    copy = Path((await now.ask("session.get"))["worktree"]["path"])
    await now.ask("session.wait", inputId=(await now.ask("worktree.resolve"))["id"])
    assert (copy / "deep/er/made.txt").read_text() == f"<<<<<<< worktree\n{NEW}=======\nmine\n>>>>>>> user\n"


CHECKS = (
    checks.nothing_stays_open,
    checks.no_file_is_half_written,
    the_repository_is_as_it_was,
    a_worktree_is_whole_or_gone,
    an_apply_can_be_finished_and_taken_back,
    checks.the_next_prompt_works,
)
