"""The `grep` and `glob` tools, with ripgrep and without."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from agentls.testing.model import Call
from agentls.workspace.search import searcher
from tests.helpers.checks import require

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture(params=["ripgrep", "fallback"])
async def use(agentls, request):
    """Makes each call in one step, and returns what the model got."""
    if request.param == "ripgrep":
        require("ripgrep", rg := shutil.which("rg"))
    own = f".:{agentls.workspace}"
    client = await agentls.connect(env={"PATH": f"{own}:{os.path.dirname(rg)}" if request.param == "ripgrep" else own})
    chat = await agentls.chat(client=client)

    async def call(tool, *inputs, answer=None):
        agentls.model.reply(*(Call(tool, each if isinstance(each, dict) else {"pattern": each}) for each in inputs))
        agentls.model.reply("Done.")
        turn = await chat.send("Search")
        assert bool(turn.ask) == bool(answer)
        turn = await chat.answer(answer) if answer else turn
        return [each.error.message if each.error else each.output for each in turn.calls]

    return call


async def test_grep_finds_lines_in_what_is_not_ignored(agentls, use):
    agentls.seed({".gitignore": "out/\n", "b.py": "x\nneedle 1\n", "src/a.ts": "needle 2\r\n", ".ci/run": "needle 3"})
    agentls.seed({"out/x.py": "needle 4\n", ".git/config": "needle 5\n", "logo.png": b"needle\0"})
    agentls.seed({"old.txt": b"caf\xe9 needle\n"})

    assert await use(
        "grep",
        "needle",
        {"pattern": "needle", "glob": "*.{py,ts}"},
        {"pattern": "needle", "glob": "src/**"},
        {"pattern": r"needle \d$", "glob": "!*.py"},
        {"pattern": "needle", "path": "out"},
        {"pattern": "(?i)CAFÉ", "path": "old.txt"},
        "--files",
    ) == [
        ".ci/run:1:needle 3\nb.py:2:needle 1\nold.txt:1:café needle\nsrc/a.ts:1:needle 2",
        "b.py:2:needle 1\nsrc/a.ts:1:needle 2",
        "src/a.ts:1:needle 2",
        ".ci/run:1:needle 3\nsrc/a.ts:1:needle 2",
        "out/x.py:1:needle 4",
        "old.txt:1:café needle",
        "No matches.",
    ]


async def test_glob_finds_names(agentls, use):
    agentls.seed(dict.fromkeys(["a.py", "src/b.py", "src/deep/c.py", "src/d.md", "out/e.py"], ""))
    agentls.seed({".gitignore": "out/\n"})

    assert await use(
        "glob", "*.py", "src/*.py", "src/**/*.{py,md}", {"pattern": "*.py", "path": "src/deep"}, "out/*", "*.rs"
    ) == [
        "a.py\nsrc/b.py\nsrc/deep/c.py",
        "src/b.py",
        "src/b.py\nsrc/d.md\nsrc/deep/c.py",
        "src/deep/c.py",
        "out/e.py",
        "No files match.",
    ]
    assert await use("glob", f"{agentls.workspace}/*.py", "./src/*.md") == ["a.py", "src/d.md"]


async def test_unsaved_buffers_are_the_truth(agentls, use):
    agentls.seed({"a.py": "old needle\n", "b.py": "nothing\n", ".gitignore": "*.log\n"})
    editor = await agentls.editor()
    texts = {"a.py": "gone\n", "b.py": "\nnew needle\n", "new.py": "needle\n", "x.log": "needle\n"}
    for name, text in {**texts, "untitled:Untitled-1": "loose needle\n"}.items():
        await editor.open(name, text)

    assert await use(
        "grep", "needle", {"pattern": "needle", "path": "a.py"}, {"pattern": "needle", "path": "untitled:Untitled-1"}
    ) == ["b.py:2:new needle\nnew.py:1:needle", "No matches.", "untitled:Untitled-1:1:loose needle"]
    assert await use("glob", "*.{py,log}") == ["a.py\nb.py\nnew.py"]


async def test_nothing_leaks_that_read_may_not_show(agentls, use, tmp_path):
    agentls.configure('[permissions]\ndeny = ["read:private/**"]\nask = ["read:*.draft"]')
    agentls.seed({".env": "KEY=1\n", "private/a": "KEY=2\n", "a.draft": "KEY=3\n", "open.txt": "KEY=4\n"})
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("KEY=5\n")
    (outside / ".env").write_text("KEY=6\n")
    (agentls.workspace / "link").symlink_to(outside)
    editor = await agentls.editor()
    await editor.open(".env", "KEY=7\n")

    assert await use("grep", "KEY", "KEY=[^4]", "KEY=x") == ["open.txt:1:KEY=4", "No matches.", "No matches."]
    assert await use("glob", "*") == [".env\na.draft\nopen.txt"]
    assert "forbids this" in (await use("grep", {"pattern": "KEY", "path": "private/a"}))[0]
    assert await use("grep", {"pattern": "KEY", "path": ".env"}, answer="once") == [".env:1:KEY=7"]
    assert await use("grep", {"pattern": "KEY", "path": "link"}, answer="once") == [f"{outside}/a:1:KEY=5"]
    assert await use("glob", f"{outside}/a", answer="once") == [f"{outside}/a"]


async def test_approving_a_folder_shows_no_more_than_was_asked_about(agentls, use):
    agentls.configure('[permissions]\nask = ["read:src/**", "read:*.draft"]\ndeny = ["read:src/private"]')
    agentls.seed({f"src/{name}": "KEY\n" for name in (".env", "a.py", "b.draft", "private")})
    assert await use("grep", {"pattern": "KEY", "path": "src"}, answer="once") == ["src/a.py:1:KEY"]
    assert await use("glob", "src/*", answer="once") == ["src/.env\nsrc/a.py\nsrc/b.draft"]

    agentls.model.reply("Seen.")
    await (await agentls.chat()).send("Look", attachments=[{"type": "file", "path": "src"}])
    assert "b.draft" in agentls.model.requests[-1].text and "private" not in agentls.model.requests[-1].text


async def test_a_pattern_that_would_backtrack_for_ever_is_matched(agentls, use):
    stars, name = "*a" * 30 + "*b", "a" * 200
    agentls.seed({name: "needle\n", f"{name}b": "needle\n"})
    assert await use("glob", f"!{stars}", f"**/{stars}") == [name, f"{name}b"]
    assert await use("grep", {"pattern": "needle", "glob": f"!{stars}"}) == [f"{name}:1:needle"]
    agentls.seed({".gitignore": stars})
    await (await agentls.editor()).open(name, "needle typed\n")
    assert await use("grep", "needle") == [f"{name}:1:needle typed"]


async def test_a_glob_matches_a_file_and_not_what_is_under_a_folder_of_that_name(agentls, use):
    agentls.seed(dict.fromkeys(("lib.js/a.txt", "src/b.js", "src/deep/c.js", "#d", "e{f}"), ""))
    patterns = ("*.{js}", "s*/*", "#*", "e\\{*", "{src/b,{x,y}}.js", "*/**")
    assert await use("glob", *patterns) == [
        *("src/b.js\nsrc/deep/c.js", "src/b.js", "#d", "e{f}", "src/b.js"),
        "lib.js/a.txt\nsrc/b.js\nsrc/deep/c.js",
    ]
    for result in await use("glob", "{a,b}" * 30, "?" * 5000, "[z-a]", "[a"):
        assert "is not a glob" in result or result == "No files match."


async def test_a_repositorys_own_rg_is_never_run(agentls, use):
    agentls.seed({"rg": "#!/bin/sh\n: > ran\n"})
    (agentls.workspace / "rg").chmod(0o755)
    assert await use("grep", "ran") == ["rg:2:: > ran"]


async def test_results_are_bounded(agentls, use):
    agentls.seed({"many.txt": "needle\n" * 50_000, "wide.txt": "haystack " + "x" * 100_000})
    many, wide = await use("grep", "needle", "haystack")

    assert many.splitlines()[199:] == [
        "many.txt:200:needle",
        "[1-200 of 50,000 matching lines. Narrow the search, or go on with offset 200]",
    ]
    assert wide == "wide.txt:1:haystack " + "x" * 291 + "…"


async def test_context_is_shown_once_and_stays_within_its_file(agentls, use):
    agentls.seed({"a.txt": "1\r\nhit\r\n3\r\nhit\r\n5\r\n6\r\n7\r\nhit", "b.txt": "old\n", "c.txt": b"caf\xe9\nhit\n"})
    await (await agentls.editor()).open("b.txt", "hit\ntyped\n")
    around, after, later = await use(
        "grep",
        {"pattern": "hit", "context": 1},
        {"pattern": "HIT", "-i": True, "-A": 2, "-n": True, "output_mode": "content", "path": "a.txt"},
        {"pattern": "hit", "-B": 1, "offset": 2, "head_limit": 1, "include": "a.*"},
    )
    assert around.split() == [
        *("1-1", "a.txt:2:hit", "3-3", "a.txt:4:hit", "5-5", "--", "7-7", "a.txt:8:hit", "--"),
        *("b.txt:1:hit", "2-typed", "--", "1-café", "c.txt:2:hit"),
    ]
    assert after.split() == ["a.txt:2:hit", "3-3", "a.txt:4:hit", "5-5", "6-6", "--", "a.txt:8:hit"]
    assert later.split() == ["7-7", "a.txt:8:hit"]


async def test_files_and_counts(agentls, use):
    agentls.seed({"a.py": "f(x)\nf(x) f(x)\n", "b.rs": "f(x)\n", "c.py": "f(x)\n", ".env": "f(x)\n", "d.py": "xx\n"})
    await (await agentls.editor()).open("c.py", "f(x)\n" * 3)
    assert await use(
        "grep",
        {"pattern": "f", "mode": "files"},
        {"pattern": "f(x)", "-F": True, "output_mode": "count"},
        {"pattern": "x", "-w": True, "-l": True, "type": "py"},
        {"pattern": "f", "mode": "count", "-C": 1, "path": "a.py", "glob": "*.rs"},
    ) == [
        "a.py\nb.rs\nc.py",
        "a.py:2\nb.rs:1\nc.py:3\n[6 matching lines in 3 files]",
        "a.py\nc.py",
        "a.py:2\n[Ignored, as it does not apply here: context, glob]",
    ]


async def test_on_overflow_no_folder_hides_another_and_the_rest_can_be_had(agentls, use):
    agentls.seed({f"docs/{n}.md": "needle\n" * 40 for n in range(600)} | {"src/a.py": "needle\n" * 2, ".env": "needle"})
    first, files = await use("grep", "needle", {"pattern": "needle", "mode": "files", "offset": 599})
    assert first.splitlines()[200:] == [
        "[1-200 of 24,002 matching lines. Narrow the search, or go on with offset 200]",
        *("All of them, by place:", "docs/: 24000", "src/a.py: 2"),
    ]
    assert files == "docs/99.md\nsrc/a.py"
    names, rest = await use("glob", "*.{md,py}", {"pattern": "*.{md,py}", "offset": 600})
    assert names.endswith("offset 500]\nAll of them, by place:\ndocs/: 600\nsrc/a.py: 1") and rest == "src/a.py"


async def test_a_long_line_is_shown_where_it_matches(agentls, use):
    agentls.seed({"a.js": "x" * 1000 + "needle" + "y" * 500})
    assert await use("grep", "needle") == [f"a.js:1:…{'x' * 100}needle{'y' * 194}…"]


async def test_brackets_in_a_glob_also_stand_for_themselves(agentls, use):
    routes = ["app/[id]/page.tsx", "app/[[...slug]]/page.tsx", "app/i/page.tsx", "pages/[user-id].tsx"]
    agentls.seed(dict.fromkeys(routes, "needle\n"))
    patterns = ("app/[id]/*.tsx", "**/[[...slug]]/*.ts[x]", "app/[hi]/*", "[user-id].tsx")
    assert await use("glob", *patterns) == routes
    assert await use("grep", {"pattern": "needle", "glob": "app/[[...slug]]/*"}) == [f"{routes[1]}:1:needle"]


async def test_a_glob_that_names_only_ignored_files_says_so(agentls, use):
    agentls.configure('permissions.deny = ["read:private.log"]')
    agentls.seed({".gitignore": "*.log\nout/\n", "a.log": "needle\n", "private.log": "", "out/deep/b.js": ""})
    assert await use("glob", "a.log", "*.log", "**/b.js") == [
        *["No files match. Left out as ignored: a.log."] * 2,
        "No files match. Left out as ignored: out/deep/b.js.",
    ]
    assert "Left out as ignored: a.log." in (await use("grep", {"pattern": "needle", "glob": "*.log"}))[0]


async def test_what_looks_alike_is_found(agentls, use):
    agentls.seed({"Bob’s cafe\u0301/a – b.md": "It’s “x”\n", "plain.md": "say 'y'\n"})
    name = "Bob’s cafe\u0301/a – b.md"
    assert await use("glob", "Bob's café/*.md", "a - *") == [name, name]
    alike, exact = await use("grep", 'It\'s "[a-z]{1,2}"', "'")
    assert alike.startswith(f"{name}:1:It’s “x”\n[No exact match.") and exact == "plain.md:1:say 'y'"


async def test_a_search_is_taken_as_it_was_meant(agentls, use):
    agentls.seed({"src/a.py": "total(x)\n", "src/deep/b.py": "sum\n"})
    literal, either, wildcard = await use("grep", "total(", r"total\|sum", {"pattern": ".", "path": "src/*.py"})
    assert literal.startswith("src/a.py:1:total(x)\n[That is no valid regular expression")
    assert either.startswith("src/a.py:1:total(x)\nsrc/deep/b.py:1:sum\n[No match as written.")
    assert await use("grep", r"a \|\| sum") == ["No matches."]
    assert wildcard == "src/a.py:1:total(x)"
    assert await use("glob", "src/deep") == ["No files match, but a folder does. For its files, add /**."]


async def test_bad_input_is_explained(agentls, use):
    agentls.seed({"a.txt": "a\n", "logo.png": b"\0"})
    os.mkfifo(agentls.workspace / "fifo")
    cases = {
        "regex": {"pattern": "foo("},
        "a NUL": {"pattern": "a\0b"},
        "is not a glob": {"pattern": "a", "glob": "*.{py"},
        "nowhere does not exist": {"pattern": "a", "path": "nowhere"},
        "binary": {"pattern": "a", "path": "logo.png"},
        "FIFO": {"pattern": "a", "path": "fifo"},
    }
    for expected, result in zip(cases, await use("grep", *cases.values()), strict=True):
        assert expected in result
    assert await use("glob", {"pattern": "*", "path": "a.txt"}) == ["a.txt is a file, and `path` must be a directory."]


async def test_a_search_that_would_never_end_is_stopped(agentls, monkeypatch):
    monkeypatch.setattr(searcher, "TIME_LIMIT", 0.5)
    agentls.seed({"a.txt": "a" * 100 + "!\n"})
    agentls.model.reply(Call("grep", {"pattern": "(a+)+$"}))
    agentls.model.reply("Done.")
    chat = await agentls.chat(client=await agentls.connect(env={"PATH": ""}))

    assert "The search was stopped" in (await chat.send("Search")).calls[0].output


async def test_a_pattern_that_asks_for_a_line_break_matches_across_lines(agentls, use):
    agentls.seed({"a.py": "x\ndef f():\n    return 1\ny\n", "crlf.py": b"def f():\r\n    return 2\r\n"})
    agentls.seed({"c.py": 'print("end\\n")\n'})
    editor = await agentls.editor()
    await editor.open("one.py", "def f():\n")
    await editor.open("two.py", "    return 3\n")
    both = "a.py:2:def f():\na.py:3:    return 1\ncrlf.py:1:def f():\ncrlf.py:2:    return 2"

    spanning = (r"f\(\):\n\s+return", "f\\(\\):\n +return", r"def[\s\S]*?return", r":[\r\n]+ +return")
    assert await use("grep", *spanning, {"pattern": "DEF.*?return", "multiline": True, "-i": True}) == [both] * 5
    assert await use(
        "grep",
        {"pattern": r"f\(\):\n\s+return", "mode": "count"},
        {"pattern": r"x\ndef", "path": "a.py", "context": 1},
        r"f\(\):\s+return",
        r"def[^\n]*return",
        r'end\n"',
    ) == [
        "a.py:2\ncrlf.py:2\n[4 matching lines in 2 files]",
        "a.py:1:x\na.py:2:def f():\n3-    return 1",
        *["No matches."] * 2,
        'c.py:1:print("end\\n")\n[No match across lines. These have a backslash and an n]',
    ]


async def test_several_globs_are_all_followed(agentls, use):
    agentls.seed(dict.fromkeys(["a.py", "My Docs/b.md", "src/c.py", "src/d.ts", "src/tests/e.py"], "needle\n"))
    wanted = [
        ({"glob": "*.md,*.ts"}, "My Docs/b.md\nsrc/d.ts"),
        ({"glob": "*.{md,rst} src/*.ts"}, "My Docs/b.md\nsrc/d.ts"),
        ({"glob": "**/My Docs/*.md"}, "My Docs/b.md"),
        ({"glob": "src/**", "type": "ts"}, "src/d.ts"),
        ({"include": "*.py", "exclude": "tests"}, "a.py\nsrc/c.py"),
        ({"glob": ["*.py", "*.ts", "!src/tests/", "!a.py"]}, "src/c.py\nsrc/d.ts"),
        ({"type": "docker"}, "No matches. No file's name matches *.docker, so nothing was searched."),
    ]
    calls = ({"pattern": "needle", "mode": "files", **call} for call, _ in wanted)
    assert await use("grep", *calls) == [found for _, found in wanted]
    assert await use("glob", "*.md, *.ts") == ["My Docs/b.md\nsrc/d.ts"]


async def test_a_glob_that_finds_some_files_names_their_ignored_neighbours(agentls, use):
    agentls.seed({".gitignore": "local.toml\n", "conf/base.toml": "", "conf/local.toml": ""})
    assert await use("glob", "conf/*.toml") == ["conf/base.toml\n[Left out as ignored: conf/local.toml.]"]


async def test_a_match_far_into_a_long_line_is_shown_with_its_column(agentls, use):
    agentls.seed({"min.js": f"one\n{'é' * 5000}needle{'b' * 5000}\nneedle\n"})
    assert await use("grep", "needle") == [
        f"min.js:2:…{'é' * 100}needle{'b' * 194}… (from column 4901)\nmin.js:3:needle"
    ]


@pytest.mark.parametrize("use", ["ripgrep"], indirect=True)
async def test_among_many_files_those_in_other_encodings_are_searched_too(agentls, use, monkeypatch):
    monkeypatch.setattr(searcher, "MAX_SEARCHED_TWICE", 0)
    agentls.seed({"a.txt": "needle\npin\n", "b.txt": "a needle here\nand a pin\n".encode("utf-16-le")})

    assert await use("grep", "needle") == ["a.txt:1:needle\nb.txt:1:a needle here"]
    assert await use("grep", "pin") == ["a.txt:2:pin\nb.txt:2:and a pin"]


@pytest.mark.parametrize("use", ["ripgrep"], indirect=True)
async def test_a_search_that_cannot_write_its_scratch_file_says_so(agentls, use, monkeypatch):
    agentls.seed({"a.txt": "needle\n"})
    (ignore := Path(agentls.env["HOME"], ".config/git/ignore")).parent.mkdir(parents=True)
    ignore.write_text("*.log\n")
    monkeypatch.setattr(tempfile, "tempdir", str(agentls.home / "gone"))

    [said] = await use("grep", "needle")

    assert "No such file or directory" in said
