"""The mirror against a plain reading of the whole tree, with the kernel's help and without."""

import contextlib
import os
import random
import shutil
import stat

import pytest

from agentls.platform import inotify
from agentls.workspace.review.copies import MAX_FILE_BYTES, TOO_LARGE
from agentls.workspace.review.mirror import Mirror


def read_tree(root):
    return {str(path): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def stir(root, chance):
    here, there = (root.joinpath(*chance.choices("abc", k=chance.randint(1, 3))) for _ in range(2))
    with contextlib.suppress(OSError):
        match chance.randrange(7):
            case 0 | 1 | 2:
                here.parent.mkdir(parents=True, exist_ok=True)
                here.write_bytes(chance.randbytes(chance.randrange(2)))
            case 3:
                shutil.rmtree(here) if here.is_dir() else here.unlink()
            case 4:
                here.mkdir(parents=True)
            case _:
                os.replace(here, there)


@pytest.mark.parametrize("watches", [20_000, 3, 0])
def test_a_scan_reports_exactly_what_changed(tmp_path, monkeypatch, watches):
    monkeypatch.setattr(inotify, "_MAX_WATCHES", watches)
    root = tmp_path / "root"
    root.mkdir()
    chance = random.Random(watches)
    with contextlib.closing(Mirror(str(root), str(tmp_path))) as mirror:
        mirror.scan({})
        old = {}
        for _ in range(600):
            for _ in range(chance.randint(1, 8)):
                stir(root, chance)
            new = read_tree(root)
            found = [(each.path, mirror.content(each.before), mirror.content(each.after)) for each in mirror.scan({})]
            expected = [(path, old.get(path), new.get(path)) for path in {*old, *new} if old.get(path) != new.get(path)]
            assert sorted(found) == sorted(expected)
            old = new


def test_a_change_is_found_after_more_events_than_the_kernel_keeps(tmp_path):
    for folder in ("busy", "calm"):
        (tmp_path / "root" / folder).mkdir(parents=True)
    busy = [tmp_path / "root/busy" / name for name in "ab"]  # two, since the kernel merges equal events in a row
    for file in busy:
        file.touch()
    with contextlib.closing(Mirror(str(tmp_path / "root"), str(tmp_path))) as mirror:
        mirror.scan({})
        for file in busy * 20_000:
            os.utime(file)
        (late := tmp_path / "root/calm/late").touch()

        assert [each.path for each in mirror.scan({})] == [str(late)]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def mirror(root):
    with contextlib.closing(Mirror(str(root), str(root.parent))) as mirror:
        yield mirror


def test_a_link_is_copied_as_its_target_and_never_followed(root, mirror):
    (root / "lib").mkdir()
    (root / "lib/a").touch()
    (root / "pkg").write_text("lib")
    mirror.scan({})
    (root / "pkg").unlink()
    (root / "pkg").symlink_to("lib")

    [found] = mirror.scan({})

    assert (stat.S_IFMT(found.before.mode), stat.S_IFMT(found.after.mode)) == (stat.S_IFREG, stat.S_IFLNK)
    assert mirror.content(found.after) == b"lib"


def test_a_file_that_is_not_copied_still_has_its_size(root, mirror):
    (root / "big").write_bytes(bytes(MAX_FILE_BYTES + 1))
    mirror.scan({})
    (root / "big").unlink()

    [found] = mirror.scan({})

    assert (found.before.offset, found.before.size) == (TOO_LARGE, MAX_FILE_BYTES + 1)


def test_a_new_file_names_the_highest_folder_that_is_new_too(root, mirror):
    (root / "old/.git").mkdir(parents=True)
    mirror.scan({})
    (root / "old/new/deep").mkdir(parents=True)
    for name in ("old/a", "old/new/b", "old/new/deep/c"):
        (root / name).touch()

    assert [each.new_folder for each in sorted(mirror.scan({}))] == [None, f"{root}/old/new", f"{root}/old/new"]
    (root / "old/new/d").touch()
    assert [each.new_folder for each in mirror.scan({})] == [None]
    assert mirror.repositories == {f"{root}/old"}


def test_a_folder_that_is_made_again_while_a_process_is_in_the_old_one_is_followed(root, mirror):
    (root / "out").mkdir()
    mirror.scan({})
    held = os.open(root / "out", os.O_RDONLY)
    (root / "out").rmdir()
    (root / "out").mkdir()
    (root / "out/a").touch()

    assert [each.path for each in mirror.scan({})] == [f"{root}/out/a"]
    os.close(held)
