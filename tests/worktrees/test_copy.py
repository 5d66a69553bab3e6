"""A worktree starts from what the user sees, and from then on the two go their own ways."""

import os
import re
from pathlib import Path

import anyio
import pytest

from agentls_client import AgentlsError
from tests.helpers.git import git
from tests.helpers.processes import ended, programs
from tests.helpers.turns import call_tool, run_command
from tests.helpers.worktrees import copy_of, everything, large, on_disk, project

pytestmark = pytest.mark.agentls(in_process=True)


async def test_it_starts_from_what_the_user_sees(agentls):
    project(agentls, {"a.txt": "a\n", "b.txt": "b\n", "gone.txt": "x\n"}, {".env": "KEY=1\n"})
    agentls.seed({"a.txt": "staged\n", "new.txt": "untracked\n"})
    git(agentls.workspace, "add", "a.txt")
    (agentls.workspace / "gone.txt").unlink()
    before = everything(agentls.workspace)

    chat = await agentls.chat(worktree=True, mode="all")
    call = await run_command(agentls, chat, "cat a.txt b.txt new.txt .env; git status --short")

    assert call.output == "staged\nb\nuntracked\nKEY=1\nM  a.txt\n D gone.txt\n?? new.txt\n"
    assert (await chat.call("session.get"))["workspace"] == str(agentls.workspace)
    assert everything(agentls.workspace) == before


async def test_unapplied_work_is_not_deleted_without_force(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat = await agentls.chat(worktree=True, mode="all")
    await call_tool(agentls, chat, "write", path="b.txt", content="b\n")
    assert (await copy_of(chat) / "b.txt").read_text() == "b\n"

    with pytest.raises(AgentlsError, match=r"never applied: b\.txt") as refusal:
        await chat.call("session.delete")
    assert refusal.value.type == "worktree.unapplied"

    assert len(on_disk(agentls)) == 1
    await chat.call("session.delete", force=True)
    assert on_disk(agentls) == []


async def test_doctor_shows_their_disk_and_what_is_amiss(agentls):
    async def said():
        checks = (await agentls.client.call("daemon.doctor"))["items"]
        return "\n".join(f"{each['status']}: {each['message']}" for each in checks if each["name"] == "worktrees")

    project(agentls, {"a.bin": os.urandom(3_000_000)})
    assert await said() == ""
    chat = await agentls.chat(worktree=True)
    assert re.fullmatch(rf"ok: 1 in .*, with 3\.\d MB: 3\.\d MB for {chat.id}\.", await said())

    home = (await copy_of(chat)).parents[1]
    home.rename(home.with_name("wt_other"))
    assert f"warning: That of {chat.id} has been deleted." in await said()
    assert "warning: No session has" in await said()


async def test_discarding_ends_its_jobs_and_lets_go_of_its_mounts(agentls, mounted):
    def namespaces():
        return sum(os.path.realpath(each).count("mnt:[") for each in Path("/proc/self/fd").iterdir())

    project(agentls, {"a.txt": "a\n"}, large("node_modules"))
    before = namespaces()
    chat = await agentls.chat(worktree=True, mode="all")
    await run_command(agentls, chat, "mkdir -p node_modules/a/b; chmod 500 node_modules/a; sleep 300", background=True)
    jobs = programs(agentls, "sleep 300")
    assert jobs and namespaces() == before + 1

    await chat.call("worktree.discard", ifApplied=True)

    await ended(jobs)
    assert (on_disk(agentls), namespaces()) == ([], before)
    with anyio.fail_after(30):  # on a slow disk, the last files go in the background
        while any(agentls.home.glob("worktrees/*")):
            await anyio.sleep(0.01)
