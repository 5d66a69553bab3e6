"""What each release promised: a folder of records for each, named by its version, and the tests that hold us to them.

`python -m tests.releases` records the present version. A record is never edited.
"""

from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def numbers(version):
    return tuple(map(int, version.split(".")))


RELEASES = sorted(HERE.glob("[0-9]*"), key=lambda folder: numbers(folder.name))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
