"""Daemons that clients start by themselves."""

import json
import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import anyio
import psutil
import pytest

from agentls.app import daemon as app
from agentls.testing.model import Gate
from agentls_protocol import _transport
from agentls_protocol._locations import Locations
from tests.helpers.processes import lock_released


async def status(agentls, **options):
    done = await agentls.run("call", "daemon.status", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def greet_as(agentls, version):
    link = await anyio.to_thread.run_sync(lambda: _transport._greet(Locations(agentls.env).socket, greeting(version)))
    if link:
        link.socket.close()
    return link


def greeting(version):
    payload = f"lines\0{version}".encode()
    return b"%s%d\n%s" % (_transport.GREETING, len(payload), payload)


async def test_eight_clients_at_once_get_one_daemon_over_a_stale_socket(agentls):
    await agentls.kill()
    pids = []

    async def ask():
        pids.append((await status(agentls))["pid"])

    async with anyio.create_task_group() as tasks:
        for _ in range(8):
            tasks.start_soon(ask)

    assert len(pids) == 8 and len(set(pids)) == 1
    assert "running already" in (await agentls.run("daemon", "serve")).stderr


async def test_a_very_long_home_still_gets_a_private_socket(agentls):
    env = {"AGENTLS_HOME": str(agentls.home / ("long-" * 40))}
    try:
        socket = Path((await status(agentls, env=env))["socket"])

        assert [stat.S_IMODE(path.stat().st_mode) for path in (socket, socket.parent)] == [0o600, 0o700]
    finally:
        await agentls.run("daemon", "stop", env=env)


async def test_a_daemon_never_imports_from_the_users_project(agentls):
    agentls.seed({"anyio.py": "raise SystemExit('shadowed')", "agentls/__init__.py": "raise SystemExit('shadowed')"})
    await agentls.kill()

    assert (await status(agentls))["pid"]


async def test_the_daemon_exits_when_idle_but_not_while_it_has_work(agentls):
    agentls.model.reply(gate := Gate(), "Done.")
    await agentls.kill()
    agentls.configure("idle_exit = 0.01")
    session = json.loads(
        (await agentls.run("call", "session.create", json.dumps({"workspace": str(agentls.workspace)}))).stdout
    )
    await agentls.run("call", "session.prompt", json.dumps({"sessionId": session["id"], "text": "Go"}))
    await gate.reached()

    await socket_comes_back(agentls)  # the same round of housekeeping would have ended an idle daemon
    gate.open()
    await lock_released(agentls)

    done = await agentls.run("call", "session.wait", json.dumps({"sessionId": session["id"]}))
    assert json.loads(done.stdout) == {"outcome": "completed", "text": "Done."}


async def socket_comes_back(agentls):
    os.unlink(Locations(agentls.env).socket)
    return await status(agentls)


async def test_a_deleted_socket_is_made_anew_by_the_same_daemon(agentls):
    assert (await socket_comes_back(agentls))["pid"] == agentls.pid
    assert (await agentls.client.call("daemon.status"))["pid"] == agentls.pid


async def test_a_newer_client_replaces_the_daemon_only_when_it_has_no_work(agentls):
    agentls.model.reply(gate := Gate(), "Done.")
    chat = await agentls.chat()
    await chat.start("Go")

    assert "older daemon" in (await greet_as(agentls, "99.0.0")).warning
    gate.open()
    assert (await chat.wait()).outcome == "completed"
    assert (await greet_as(agentls, "0.0.1")).warning is None

    assert await greet_as(agentls, "99.0.0") is None
    await lock_released(agentls)
    await agentls.restart()
    assert len(await chat.history()) == 2


async def test_a_clean_stop_interrupts_the_run_and_keeps_its_text(agentls):
    agentls.model.reply("Partial", Gate())
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until_delta("text")

    assert "at work" in (await agentls.run("call", "daemon.stop")).stderr
    await agentls.restart()

    turn = await chat.wait()
    assert (turn.outcome, turn.text) == ("interrupted", "Partial")


def scribble(path):
    path.write_bytes(b"This is no database. " * 500)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:6000])


def upgrade(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (migration_set, name, applied_at) VALUES ('agentls', 'later', '')")


@pytest.mark.parametrize(("harm", "told"), [(scribble, "damaged"), (cut_short, "damaged"), (upgrade, "newer agentls")])
async def test_a_store_that_cannot_be_opened_is_named_and_left_untouched(agentls, harm, told):
    await agentls.chat()
    await agentls.run("daemon", "stop")
    await lock_released(agentls)
    store = agentls.home / "agentls.db"
    harm(store)
    before = store.read_bytes()

    done = await agentls.run("run", "Hello")

    assert done.returncode != 0 and told in done.stderr and str(store) in done.stderr
    assert "Traceback" not in done.stderr and store.read_bytes() == before


async def test_the_log_rotates(agentls):
    await agentls.kill()
    logs = agentls.home / "logs"
    (logs / "daemon.log").write_text("x" * app.LOG_BYTES)

    await agentls.restart()

    assert (logs / "daemon.log.1").stat().st_size == app.LOG_BYTES and "listening" in agentls.log


async def test_the_daemon_listens_on_no_network_port(agentls):
    assert psutil.Process(agentls.pid).net_connections("inet") == []
