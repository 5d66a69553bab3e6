"""One home, in which a daemon is struck at a point of a scenario, and the next one is checked."""

import math
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import anyio

from agentls.store.store import Store
from agentls.testing._daemons import Place
from agentls.testing.model import ScriptedModel
from agentls_client import connect
from tests.crash import checks
from tests.crash.in_a_worktree import InAWorktree, Resolving
from tests.crash.launcher import LISTENING
from tests.crash.power import CUTS
from tests.crash.scenario import Player, Script, WithPatchedOpen
from tests.crash.with_programs import WithHooks, WithKernel, WithLanguageServer, WithMcp
from tests.crash.with_settings import WithSettings

USERS = 4
_PATIENCE = 120


class Scenario(NamedTuple):
    acts: tuple[str, ...]
    user: type[Player] = Player
    first_start: bool = False
    """It begins with no store, and the daemon's start is among its points."""
    after: str = LISTENING
    """The points up to this one are another scenario's."""
    slow: bool = False
    """Each daemon takes a second to start a program, so the power is cut only where most is at stake."""
    prelude: str = ""
    """Python that its daemon runs first."""


_OFTEN_CHECKPOINTED = """
from agentls.store.database import Database
def opened(self, *arguments, open=Database.__init__, **options):
    open(self, *arguments, **options)
    self.value("PRAGMA wal_autocheckpoint = 25")
Database.__init__ = opened
"""
SCENARIOS = {
    "start": Scenario(("talk",), first_start=True),
    "edits": Scenario(("look", "edit")),
    "patch": Scenario(("patch",)),
    "buffers": Scenario(("buffer", "patch"), WithPatchedOpen),
    "revert": Scenario(("revert",)),
    "commands": Scenario(("run",)),
    "child": Scenario(("delegate", "question")),
    "compaction": Scenario(("compact", "fork")),
    "checkpoints": Scenario(("hello", "hello"), prelude=_OFTEN_CHECKPOINTED),
    "settings": Scenario(("login", "trust"), WithSettings),
    "worktree": Scenario(("worktree",), InAWorktree),
    "resolve": Scenario(("resolve",), Resolving, after="after commit run.ended #1"),
    "hooks": Scenario(("child",), WithHooks),
    "mcp": Scenario(("mcp",), WithMcp, slow=True),
    "cells": Scenario(("cell",), WithKernel, slow=True),
    "rename": Scenario(("rename",), WithLanguageServer),
}


@dataclass
class Tally:
    faults: int = 0
    recovery_kills: int = 0
    power_cuts: int = 0
    missed: list[str] = field(default_factory=list)
    """Points that did not come up again. How many checkpoints a reply gets depends on timing."""
    failures: list[str] = field(default_factory=list)
    cut_short: Counter = field(default_factory=Counter)
    """What recovery found open."""


@cache
def _empty_store():
    with tempfile.TemporaryDirectory() as folder:
        Store(path := Path(folder, "agentls.db")).db.close()
        return path.read_bytes()


class Stage:
    def __init__(self, launcher, folder, model, tally):
        self._launcher, self._model, self._tally = launcher, model, tally
        self._place, self._script, self._users = Place(folder), Script(), 0
        self._occasion, self._boots = "", 0
        model.respond(self._script)

    @classmethod
    @asynccontextmanager
    async def open(cls, launcher, tally):
        folder = Path(tempfile.mkdtemp(prefix="agentls-crash-"))
        try:
            with ScriptedModel() as model:
                yield cls(launcher, folder, model, tally)
        finally:
            shutil.rmtree(folder)

    async def play(self, scenario, point):
        """Until the daemon is killed at that point, or at the end. Returns the user."""
        self._occasion, player = f"killed {point or 'at the end'}", self._player(scenario)
        async with self._daemon(
            at=point, foreign=player.FOREIGN, imports=player.IMPORTS, prelude=scenario.prelude
        ) as listening:
            if listening:
                await player.play(scenario.acts)
        self.trail = self._death.trail
        return player

    async def kill(self, scenario, point, cuts=()):
        """Checks what the kill has left, and then what each of these power cuts would have left instead."""
        player, died = await self.play(scenario, point), time.time() * 1000
        if not self._count(point):
            return
        await self._recover([player], died, killing=LISTENING in self.trail)  # else recovery is just the start again
        for cut in cuts:
            if await self._launcher.cut(cut, seed=point or ""):
                self._occasion = f"power cut {point or 'at the end'}, {cut}"
                self._tally.power_cuts += 1
                self._boots += 1
                await self._recover([player], died, lost_power=True)

    @asynccontextmanager
    async def recovered(self, player):
        """Gives the `Aftermath`."""
        async with self._daemon(), connect(env=self._place.env, start=False) as client:
            yield await checks.Aftermath.of(client, self._place.env, player, math.inf, False)
            await checks.the_store_is_sound(client, self._place.home)

    async def fill(self, scenario, point):
        """From the point on no file takes a byte, until the user is told and makes room. The daemon must live on."""
        self._occasion, player = f"full {point}", self._player(scenario)
        async with self._daemon(at=point, fault="full"), connect(env=self._place.env, start=False) as client:
            with self._checking("the error is clear"):
                await player.play(scenario.acts, stop_at=("store.failed", "file.left"))
            self._launcher.make_room()
            player.reverted = None  # a revert that fails goes as far as it can, and the user has the error
            if player.session_id:
                await client.call("session.interrupt", sessionId=player.session_id)
            while checks.has_open_work(self._place.home):  # the daemon settles it by itself, and tells nobody
                await anyio.sleep(0.01)
            # What is left of a fork goes in a minute, or with the next deletion.
            other = await client.call("session.create", workspace=str(player.workspace))
            await client.call("session.delete", sessionId=other["id"])
            await self._check(client, [player], math.inf)
        self._count(point)

    async def rush(self, seed):
        """Several users at once, each with the acts in an order of their own."""
        chance, players = random.Random(seed), [self._player(Scenario(())) for _ in range(USERS)]
        self._occasion = f"killed with seed {seed}"
        requests = len(self._model.requests) + chance.randrange(6 * USERS)
        async with self._daemon(), anyio.create_task_group() as tasks:
            for player in players:
                tasks.start_soon(player.play, chance.sample(Player.ACTS, len(Player.ACTS)))
            while len(self._model.requests) < requests:  # a measure of progress that holds on a slow machine too
                await anyio.sleep(0.002)
            await anyio.sleep(chance.uniform(0, 0.05))
            self._launcher.kill()
        self._count(None)
        await self._recover(players, time.time() * 1000, killing=chance.random() < 0.2)

    def _count(self, point):
        if point and point not in self._death.trail:
            self._tally.missed.append(point)
            return False
        self._tally.faults += 1
        return True

    def _player(self, scenario):
        self._users += 1
        player = scenario.user(self._place.folder / f"user-{self._users}", self._place.env, self._script)
        if self._users == 1:
            (self._place.home / "config.toml").write_text(f"{self._model.settings()}\n{player.settings()}")
            if not scenario.first_start:
                (self._place.home / "agentls.db").write_bytes(_empty_store())
        return player

    @asynccontextmanager
    async def _daemon(self, **fate):
        listening = await self._launcher.start(self._place, boot=self._boots, **fate)
        try:
            with anyio.fail_after(_PATIENCE):
                yield listening
        finally:
            self._death = await self._launcher.bury()
        with self._checking("no process is left"):
            assert not self._death.left, self._death.left
        assert self._death.code == -signal.SIGKILL, f"{self._occasion}: the daemon exited by itself"

    async def _recover(self, players, died, *, killing=False, lost_power=False):
        """With `killing`, each daemon dies at the first point of recovery at which none has died yet."""
        survived = []
        while killing:
            async with self._daemon(survive=survived) as listening:
                killing = not listening
            if killing:
                survived.append(self._death.trail[-1])
                self._tally.recovery_kills += 1
                assert len(survived) < 200, f"recovery makes no progress: {survived[-5:]}"
        with self._checking("the next daemon starts"):
            async with self._daemon(), connect(env=self._place.env, start=False) as client:
                await self._check(client, players, died, lost_power)

    async def _check(self, client, players, died, lost_power=False):
        for player in players:
            now = await checks.Aftermath.of(client, self._place.env, player, died, lost_power)
            self._tally.cut_short.update(e.type for log in now.logs.values() for e in log if e.time > died)
            for check in player.checks():
                with self._checking(check.__name__.replace("_", " ")):
                    await check(now)
        with self._checking("the store is sound"):
            await checks.the_store_is_sound(client, self._place.home)
        with self._checking("nothing goes wrong on the way"):
            log = (self._place.home / "logs/daemon.log").read_text()
            assert not self._model.refused and " ERROR " not in log, self._model.refused or log

    @contextmanager
    def _checking(self, promise):
        try:
            yield
        except Exception as error:
            self._tally.failures.append(f"{self._occasion}: {promise}: {error!r}")


async def points_of(launcher, scenario):
    async with Stage.open(launcher, tally := Tally()) as stage:
        await stage.play(scenario, None)
    assert not tally.failures, tally.failures
    start = 0 if scenario.first_start else stage.trail.index(scenario.after) + 1
    return [point for point in stage.trail[start:] if point != LISTENING]


def needing_room(points):
    """Not a write in place: the limit would forbid putting the old bytes back, for which a full disk has room."""
    points = points[points.index("before commit session.created #1") :]
    return [point for point in points if re.match(r"before commit|(before|amid) write \.", point)]


def cuts_at(scenario, point):
    """All of them where most is at stake, which is before a flush. After anything else, the worst and one other."""
    worst, *others = CUTS
    if not point or point.startswith("before flush"):
        return list(CUTS)
    if scenario.slow or point.startswith("before"):  # the disk is as it was after the last point
        return []
    return [worst, random.Random(point).choice(others)]


async def strike(launcher, tally, scenario, point, fault="kill"):
    """The fault is `kill`, `full`, or `power` for a kill and then power cuts."""
    async with Stage.open(launcher, tally) as stage:
        if fault == "full":
            await stage.fill(scenario, point)
        else:
            await stage.kill(scenario, point, cuts_at(scenario, point) if fault == "power" else ())


async def kill_at_random(launcher, tally, seeds):
    """One store lives through them all."""
    async with Stage.open(launcher, tally) as stage:
        for seed in seeds:
            await stage.rush(seed)
