"""A workspace with too many files to copy, where git's copies serve. The limits are lowered."""

import contextlib
import os
import random
import subprocess
import time

import pytest

from agentls.workspace.review import mirror as mirrors
from agentls.workspace.review.copies import NO_ROOM
from agentls.workspace.review.mirror import Mirror, TooManyFiles
from tests.review.test_mirror import read_tree, stir

COMMIT = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm."


def sh(root, command):
    subprocess.run(command, shell=True, cwd=root, check=True, capture_output=True)


def commit(root):
    """Git's word is not taken for a file that is as new as its index."""
    sh(root, f"git init -q && {COMMIT}")
    os.utime(root / ".git/index", (soon := time.time() + 1, soon))


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(mirrors, "MAX_FILES", 10)
    monkeypatch.setattr(mirrors, "MAX_CROWDED_COPIES", 5)
    for n in range(30):
        (path := tmp_path / f"root/d{n % 3}/{'deep/' * (n % 2)}f{n}").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"text {n}\n")
    return tmp_path / "root"


@pytest.fixture
def mirror(root):
    with contextlib.closing(Mirror(str(root), str(root.parent))) as mirror:
        yield mirror


def changes(root, mirror, command):
    """What each file held before the command, or why that is not known."""
    sh(root, command)
    found = {os.path.relpath(each.path, root): each.before for each in mirror.scan({})}
    return {name: old and (mirror.content(old) or old.offset) for name, old in found.items()}


@pytest.mark.parametrize("index", ["--index-version 2", "--index-version 4", "--split-index"])
def test_nothing_is_copied_that_git_has_and_all_can_still_be_told(root, mirror, index):
    (root / "link").symlink_to("d0")
    (root / "odd\tname\né").write_text("odd\n")
    commit(root)
    sh(root, f"git update-index {index}; touch -d '+1 second' .git/index")
    mirror.scan({})
    assert mirror.size == 0

    assert changes(root, mirror, f"echo x > d0/f0; touch d0/f6 new; rm link odd* d1/deep/f1; {COMMIT}") == {
        "d0/f0": b"text 0\n",
        "d1/deep/f1": b"text 1\n",
        "link": b"d0",
        "odd\tname\né": b"odd\n",
        "new": None,
    }
    gone = changes(root, mirror, "rm -r d0 d2")
    assert (len(gone), gone["d0/f0"], gone["d0/f6"], gone["d2/deep/f5"]) == (20, b"x\n", b"text 6\n", b"text 5\n")


def test_the_users_uncommitted_text_is_copied_whatever_git_believes(root, mirror):
    commit(root)
    sh(root, "git update-index --assume-unchanged d0/f0; touch -d '+1 second' .git/index; echo new > untracked")
    sh(root, "cp -p d0/f6 ../times; echo 'mine 0' > d0/f0; echo 'mine 6' > d0/f6; touch -r ../times d0/f6")
    mirror.scan({})

    expected = {"d0/f0": b"mine 0\n", "d0/f6": b"mine 6\n", "untracked": b"new\n"}
    assert changes(root, mirror, "rm d0/f0 d0/f6 untracked") == expected


def test_a_file_that_git_converts_comes_back_as_it_was_and_no_filter_runs(root, mirror):
    sh(root, "git init -q; git config core.autocrlf true; git config filter.x.clean 'touch ../ran; tr a-z A-Z'")
    sh(root, r"echo 'secret filter=x' > .gitattributes; echo abc > secret; printf 'a\r\nb\r\n' > dos")
    sh(root, r"printf 'a\r\nb\n' > mixed")
    commit(root)
    (root.parent / "ran").unlink()
    mirror.scan({})

    found = changes(root, mirror, "rm secret dos mixed")
    assert found == {"secret": b"abc\n", "dos": b"a\r\nb\r\n", "mixed": "git does not have what it held before"}
    assert not (root.parent / "ran").exists()


def test_a_change_of_mode_alone_shows_as_one(root, mirror):
    commit(root)
    mirror.scan({})
    (root / "d0/f0").chmod(0o755)

    [found] = mirror.scan({})
    assert found.before.offset == found.after.offset and found.before.mode != found.after.mode


def test_with_the_repository_gone_each_loss_is_still_named(root, mirror):
    commit(root)
    mirror.scan({})
    assert changes(root, mirror, "rm -rf .git d0/f0") == {"d0/f0": "git does not have what it held before"}


def test_among_too_many_untracked_files_a_command_is_still_tracked(root, mirror):
    sh(root, "git init -q; mkdir z; echo old > z/dirty; git add z; echo mine > z/dirty")
    mirror.scan({})

    found = changes(root, mirror, "rm -r d0 d1 d2 z; touch new")
    assert (found.pop("z/dirty"), found.pop("new")) == (b"mine\n", None)
    assert (len(found), list(found.values()).count(NO_ROOM)) == (30, 25)


def test_outside_a_repository_it_is_refused_before_anything_is_copied(mirror):
    with pytest.raises(TooManyFiles, match="over 10 files"):
        mirror.scan({})
    assert mirror.size == 0


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 3))))
def test_a_scan_reports_exactly_what_changed(root, mirror, monkeypatch, seed):
    def tree():
        return {path: data for path, data in read_tree(root).items() if "/.git/" not in path}

    monkeypatch.setattr(mirrors, "MAX_CROWDED_COPIES", 1000)
    chance = random.Random(seed)
    for name in ("a/a", "a/b/a", "a/b/b", "b/a/c", "b/c", "c/a/a", "c/b/b"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    commit(root)
    mirror.scan({})
    for _ in range(15):
        old = tree()
        for _ in range(3):
            stir(root, chance)
        new = tree()
        found = [(each.path, mirror.content(each.before), mirror.content(each.after)) for each in mirror.scan({})]
        expected = [(path, old.get(path), new.get(path)) for path in {*old, *new} if old.get(path) != new.get(path)]
        assert sorted(found) == sorted(expected)
