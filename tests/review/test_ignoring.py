"""In a repository, search and tracking ignore what git does. Git itself is the oracle."""

import contextlib
import os
import random
import shutil
import subprocess

import pytest

from agentls.process.processes import Processes
from agentls.testing.model import Call
from agentls.workspace.review.copies import IGNORED
from agentls.workspace.review.mirror import Mirror
from agentls.workspace.search.searcher import Searcher
from tests.helpers.checks import require

PLAIN = [
    *("*.log", "!keep.log", "build", "build/", "/build", "!build", "src/*.py", "/src/deep", "**/deep/*", "src/**"),
    *("[ab].*", "[!a].py", "?.md", "src/**/a.py", "# a.py", "a.py ", "\\#x", "!*/", "!*.py", "lib", "/a.py", "*.LOG"),
]
MISREAD = ["*.{py,md}", "[[:lower:]].md", "[^a].py", "a.py\t", "\udce9"]
FOLDERS = ["", "src/", "src/deep/", "src/build/", "build/", "build/src/", "lib/", "lib/src/"]
NAMES = ["a.py", "b.py", "c.md", "x.log", "keep.log", "#x", "d.{py,md}"]


class Project:
    def __init__(self, folder):
        self.home, self.top = folder / "home", folder / "home" / "pro [je]ct"
        self.top.mkdir(parents=True)
        self.env = {"HOME": str(self.home), "GIT_CONFIG_NOSYSTEM": "1"}
        self.processes = Processes()

    def git(self, *arguments, at=""):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *map(str, arguments)]
        env = self.env | {"PATH": os.environ["PATH"]}
        return os.fsdecode(subprocess.run(command, cwd=self.top / at, env=env, check=True, capture_output=True).stdout)

    def write(self, files):
        for name, text in files.items():
            (path := self.top / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(os.fsencode(text))

    def shown_by_git(self, at=""):
        shown = set()
        for name in self.git("ls-files", "-zco", "--exclude-standard", at=at).split("\0")[:-1]:
            path = self.top / at / name
            shown |= self.shown_by_git(path) if path.is_dir() else {str(path)} if path.exists() else set()
        return shown

    async def searched(self, root="", workspace=""):
        """What `glob` and `grep` find, with ripgrep and without, which must be the same."""
        require("ripgrep", rg := shutil.which("rg"))
        results = []
        for path in (os.path.dirname(rg), ""):
            searcher = Searcher(self.processes, self.top / workspace, self.env | {"PATH": path})
            results.append(set((await searcher.files(self.top / root, "*", {})).files))
            if path:
                lines = (await searcher.lines(self.top / root, "^needle$", "*", {})).files
                assert lines == {name: [(1, b"needle")] for name in results[0] if holds_needle(name)}
        assert results[0] == results[1]
        return results[0]

    def mirror(self, workspace=""):
        mirror = Mirror(str(self.top / workspace), str(self.home.parent))
        mirror.env = self.env
        mirror.scan({})
        return contextlib.closing(mirror)

    def names(self, paths):
        return sorted(os.path.relpath(path, self.top) for path in paths)


def holds_needle(path):
    with open(path, "rb") as file:
        return file.read() == b"needle\n"


@pytest.fixture
async def project(tmp_path):
    yield (project := Project(tmp_path))
    await project.processes.close()


def set_up(project, chance):
    """A repository or a linked worktree, perhaps with a submodule."""
    if chance.random() < 0.5:
        project.git("init", main := project.home / "main")
        project.git("commit", "--allow-empty", "-m.", at=main)
        project.git("worktree", "add", "--detach", project.top, at=main)
    else:
        project.git("init", main := project.top)
    project.write({folder + name: "needle\n" for folder in FOLDERS for name in NAMES})
    if submodule := chance.random() < 0.4:
        project.git("init", "--separate-git-dir", project.home / "lib.git", at="lib")
        project.git("add", *chance.sample(NAMES, 3), at="lib")
        project.git("commit", "-m.", at="lib")
        project.git("submodule", "add", "./lib", "lib")
    project.git("add", "a.py", "src/b.py")
    return main, [folder + name for folder in FOLDERS[: -2 if submodule else None] for name in NAMES]


def stir(project, chance, main, files):
    """Changes the rules in each of the ways that git has."""
    rules = "\n".join(chance.sample(PLAIN, 3) + chance.sample(MISREAD, chance.random() < 0.15))
    match chance.randrange(8):
        case 0 | 1:
            project.write({(name := chance.choice(["", "src/"]) + ".gitignore"): rules})
            project.git("add", "-f", name)
        case 2:
            project.write({chance.choice([main / ".git/info/exclude", "../.config/git/ignore"]): rules})
        case 3:
            project.write({"../rules": rules, "../included": "[core]\nexcludesFile = ~/rules"})
            project.git("config", chance.choice(["--global", "--local"]), "include.path", "~/included")
        case 4:
            project.write({"lib/.gitignore": rules.replace("{", "") if "lib/a.py" in files else "*.log"})
            project.git("add", "-f", ".gitignore", at="lib")
        case 5:
            project.git("config", "core.ignoreCase", chance.choice(["true", "false"]))
        case 6:
            project.git("rm", "--cached", "--ignore-unmatch", *chance.sample(files[1:], 8))
            project.git("add", "-f", "src/b.py")
        case _:
            project.git("add", "-f", *chance.sample(files, 8))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 6))))
async def test_search_and_tracking_ignore_what_git_does(project, seed):
    chance = random.Random(seed)
    main, files = set_up(project, chance)
    workspace = chance.choice(["", "", "src"])
    inside = f"{project.top / workspace}/"
    everything = [f"{project.top}/{folder}{name}" for folder in FOLDERS for name in NAMES]
    with project.mirror(workspace) as mirror:
        for _ in range(3):
            for _ in range(3):
                stir(project, chance, main, files)
            expected = {path for path in project.shown_by_git() if path.startswith(inside)}
            assert await project.searched(workspace, workspace) == expected

            mirror.scan({})
            for text in ("changed\n", "needle\n"):
                project.write(dict.fromkeys(everything, text))
                copied = {each.path for each in mirror.scan({}) if mirror.content(each.before)}
                assert copied == expected.intersection(everything)


@pytest.mark.parametrize("rules", ["*", "*\n!*/\n!.bashrc", "/*"])
@pytest.mark.parametrize("home_is", ["a folder", "a repository", "the place of the global rules"])
async def test_rules_above_a_project_do_not_hide_it(project, rules, home_is):
    project.write({"../.gitignore": rules, ".gitignore": "*.log", "x.log": "", "a.py": "needle\n", "src/b.py": ""})
    if home_is == "a repository":
        project.git("init", at="..")
        project.git("add", "-f", ".gitignore", at="..")
    elif home_is != "a folder":
        project.git("config", "--global", "core.excludesFile", "~/.gitignore")

    assert project.names(await project.searched()) == [".gitignore", "a.py", "src/b.py"]
    assert project.names(await project.searched("src")) == ["src/b.py"]
    with project.mirror() as mirror:
        (project.top / "a.py").unlink()
        assert [mirror.content(each.before) for each in mirror.scan({})] == [b"needle\n"]


async def test_an_ignored_folder_is_searched_whole_when_it_is_named(project):
    project.write({".gitignore": "out/\n*.log", "env/.gitignore": "*", "env/lib/a": "needle\n"})
    project.write(dict.fromkeys(["out/tracked", "out/built", "out/deep/tracked", "out/x.log"], "needle\n"))
    project.git("init")
    project.git("add", "-f", "out/tracked", "out/deep/tracked")

    assert project.names(await project.searched()) == [".gitignore", "out/deep/tracked", "out/tracked"]
    assert project.names(await project.searched("out")) == ["out/built", "out/deep/tracked", "out/tracked"]
    assert project.names(await project.searched("out", workspace="out")) == ["out/deep/tracked", "out/tracked"]
    assert project.names(await project.searched("env/lib")) == ["env/lib/a"]


async def test_each_repository_in_a_plain_folder_has_its_own_rules(project):
    project.write({".gitignore": "*.md", "a.md": "", "one/a.md": "", "one/.gitignore": "*.log", "one/x.log": ""})
    project.write({"one/kept.log": "needle\n"})
    project.git("init", at="one")
    project.git("add", "-f", "kept.log", at="one")

    assert project.names(await project.searched()) == [".gitignore", "one/.gitignore", "one/a.md", "one/kept.log"]


async def test_ripgreps_own_ignore_files_hide_from_search_but_not_from_tracking(project):
    project.write({".ignore": "*.lock", ".gitignore": "b.*", "a.lock": "needle\n", "b.lock": "needle\n"})
    project.git("init")
    project.git("add", "-f", ".")

    assert project.names(await project.searched()) == [".gitignore", ".ignore"]
    with project.mirror() as mirror:
        (project.top / "a.lock").unlink()
        assert [mirror.content(each.before) for each in mirror.scan({})] == [b"needle\n"]


async def test_a_tracked_path_never_leads_a_search_through_a_link_or_into_a_binary_file(project):
    project.write({".gitignore": "*.log", "d/a.log": "", "b.log": "", "c.log": "needle\n\0", "../d/a.log": "needle\n"})
    project.git("init")
    project.git("add", "-f", ".")
    shutil.rmtree(project.top / "d")
    (project.top / "d").symlink_to("../d")
    (project.top / "b.log").unlink()
    (project.top / "b.log").symlink_to("../d/a.log")

    assert project.names(await project.searched()) == [".gitignore", "c.log"]


async def test_what_a_command_changes_before_it_hides_the_folder_is_found(project):
    project.write({".gitignore": "out/", "out/tracked": "mine", "out/built": ""})
    project.git("init")
    project.git("add", "-f", "out/tracked")
    with project.mirror() as mirror:
        project.git("rm", "-f", "out/tracked")
        found = {each.path: each for each in mirror.scan({})}

        assert mirror.content(found[f"{project.top}/out/tracked"].before) == b"mine"
        assert found[f"{project.top}/out"].after.offset == IGNORED


async def test_no_program_that_the_repository_names_is_run(project):
    project.write({".gitignore": "*.log", ".gitattributes": "* filter=x", "a.log": "needle\n"})
    project.git("init")
    project.git("add", "-f", ".")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge", "core.pager", "pager.config", "pager.ls-files"):
        project.git("config", key, f"touch {project.home}/ran; cat")
    project.write({"a.log": "needle\n"})

    with project.mirror():
        assert "a.log" in project.names(await project.searched())
    assert not (project.home / "ran").exists()


@pytest.mark.agentls(in_process=True)
async def test_a_tracked_file_that_a_rule_matches_is_found_and_its_removal_undone(agentls, review):
    agentls.seed({".gitignore": "dist/\n", "dist/app.js": "needle\n", "dist/junk.js": "needle\n"})
    subprocess.run("git init -q && git add -f dist/app.js", shell=True, cwd=agentls.workspace, check=True)
    await review.start(Call("grep", {"pattern": "needle"}))
    assert (await review.chat.wait()).calls[0].output == "dist/app.js:1:needle"

    await review.shell("rm dist/app.js")
    await review.call("revert")
    assert agentls.snapshot()["dist/app.js"] == "needle\n"
