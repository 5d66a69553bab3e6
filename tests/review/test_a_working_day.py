"""A property: whatever the agent, git, a job, the user and a second session do, an undo costs the user nothing.

Each line that anyone writes is unique, and says who wrote it. Set AGENTLS_DAYS to try more seeds.
"""

import itertools
import os
import random
import re
from contextlib import AsyncExitStack

import pytest

from agentls.testing.model import Call
from agentls.workspace.review.copies import MAX_FILE_BYTES
from tests.helpers.calls import edit

pytestmark = pytest.mark.agentls(in_process=True)

LINE = re.compile(rb"(?:user|other|agent)-\d+\.")
PADDING = "-" * MAX_FILE_BYTES + "\n"


class Day:
    def __init__(self, agentls, review, other, user, seed):
        self.agentls, self.review, self.other, self.user = agentls, review, other, user
        self.chance, self.numbers = random.Random(seed), itertools.count()
        self.precious = set()
        """The lines that must outlast the undo."""
        self.log = []

    def line(self, who):
        line = f"{who}-{next(self.numbers)}."
        self.precious |= {line} if who != "agent" else set()
        return line

    def text(self, who):
        return "".join(f"{self.line(who)}\n" for _ in range(4))

    def on_disk(self):
        """Each line with the files that hold it."""
        found = {}
        for path in self.agentls.workspace.rglob("*"):
            name = str(path.relative_to(self.agentls.workspace))
            if path.is_file() and not path.is_symlink() and not name.startswith(".git/"):
                for line in LINE.findall(path.read_bytes()):
                    found.setdefault(line.decode(), set()).add(name)
        return found

    def in_git(self):
        history = self.user("git log -p -m --all --reflog $(git stash list --format=%H)")
        return {line.decode() for line in LINE.findall(history.encode())}

    def file(self):
        names = {name for names in self.on_disk().values() for name in names if name.endswith(".txt")}
        return self.chance.choice(sorted(names) or ["none.txt"])

    def new_name(self):
        return f"{self.chance.choice(['', 'sub/'])}n{next(self.numbers)}.txt"

    async def edits(self, review, who):
        name = self.file()
        lines = [line for line, names in self.on_disk().items() if name in names]
        text = (self.agentls.workspace / name).read_text() if lines else ""
        if lines := [line for line in lines if text.count(line) == 1]:
            old = self.chance.choice(sorted(lines))
            replaces = who == "agent" and self.chance.random() < 0.5
            await review.do(edit(name, old, self.line(who) if replaces else f"{old}\n{self.line(who)}"))
        else:
            await review.do(Call("write", {"path": self.new_name(), "content": self.text(who)}))

    def user_edits(self):
        path = self.agentls.workspace / self.chance.choice([self.file(), self.file(), self.new_name()])
        path.parent.mkdir(exist_ok=True)
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        lines.insert(self.chance.randint(0, len(lines)), f"{self.line('user')}\n")
        path.write_text("".join(lines))

    def command(self):
        name, new, n = self.file(), self.new_name(), next(self.numbers)
        return self.chance.choice(
            [
                f"mv {name} {new}",
                f"mv {name} {self.file()}",
                f"mv {name} {new} && ln -s $PWD/{new} {name}",
                f"test ! -L sub && mv sub dir{n} && ln -s dir{n} sub",
                f"cp {name} {new}",
                f"rm {name}",
                f"sed -i 2d {name}",
                f"chmod +x {name}",
                f"echo {self.line('agent')} >> {name}",
                f"echo {self.line('agent')} > {new}",
                f"split -b 1500000 big.dat part{n}- && rm big.dat",
                f"mv big.dat big{n}.dat",
                f"cat secret.env > {new} && rm secret.env",
                f"mv secret.env {new}",
                f"cp {name} copy{n}.env && rm {name}",
                self.git(),
                self.git(),
                self.git(),
                f"git checkout {name}",
            ]
        )

    def git(self):
        verbs = ["switch side", "switch main", "commit -qam work", "stash", "stash pop", "merge --no-edit side"]
        return f"git {self.chance.choice(verbs)}"

    async def step(self):
        match kind := self.chance.choices(["edit", "command", "user", "git", "other"], [2, 5, 3, 1, 1])[0]:
            case "edit":
                await self.edits(self.review, "agent")
            case "command":
                await self.review.shell(kind := self.command())
            case "user":
                self.user_edits()
            case "git":
                self.user(kind := f"{self.git()} || true # by the user")
            case "other":
                await self.edits(self.other, "other")
        self.log.append(kind)


@pytest.mark.parametrize("seed", sorted({*range(int(os.environ.get("AGENTLS_DAYS", "10"))), 17, 64, 114}))
async def test_no_byte_of_the_users_is_lost_and_whatever_stays_is_named(
    agentls, review, new_review, git, user, job, seed
):
    day = Day(agentls, review, await new_review(), user, seed)
    agentls.seed({".gitignore": "*.env\n*.dat\n" if seed % 2 else "*.env\n"})
    agentls.seed({name: day.text("user") for name in ("a.txt", "b.txt", "sub/c.txt", "secret.env")})
    git()
    user(f"git switch -qc side; echo {day.line('user')} >> a.txt; git commit -qam side; git switch -q main")
    agentls.seed({"big.dat": day.text("user") + PADDING + day.text("user")})

    async with AsyncExitStack() as stack:
        for n in range(14):
            if n == 9 and seed % 3 == 0:
                await stack.enter_async_context(job(review, then=f"echo {day.line('agent')} > job.txt"))
            await day.step()
    there, brought = day.on_disk().keys(), day.in_git()
    if seed % 4:
        undos = [await review.call("revert")]
    else:
        undos = []
        while "lastTurn" in await review.call("list", last=True):
            undos.append(await review.undo())
            assert len(undos) < 50, day.log
    named = {name for undo in undos for name in review.left(undo)}

    now, story = day.on_disk(), "\n".join([*day.log, *map(str, undos)])
    missing = day.precious - now.keys() - brought
    assert not missing & there, f"The undo removed these.\n{story}"
    for line, names in now.items():
        if line.startswith("agent") and line not in brought:
            assert names <= named, f"{line} stays without a word.\n{story}"
    # What the agent removed, and the undo could not bring back, is in a file that it named.
    kept = {line.decode() for line in LINE.findall(str(await review.call("list")).encode())}
    put_aside = any(step.startswith(("git stash", "git checkout")) for step in day.log)  # with the agent's edit
    assert missing <= kept or put_aside, f"These are gone for good.\n{story}"
