"""A release's manual and its tests of the public API. They are zipped, so that no edit or linter reaches them."""

import zipfile

from tests.releases import ROOT

SUITES = ("tests/kit/", "tests/client/")
_SHARED = ["pyproject.toml", "README.md", "docs/*.md", "tests/conftest.py", "tests/helpers/*.py"]


def record(folder, root=ROOT):
    with zipfile.ZipFile(folder / "programs.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for pattern in [*_SHARED, *(f"{suite}**/*" for suite in SUITES)]:
            for path in sorted(root.glob(pattern)):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, path.relative_to(root))


def files(release):
    """Each file's content by its path."""
    with zipfile.ZipFile(release / "programs.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def unpack(release, folder):
    with zipfile.ZipFile(release / "programs.zip") as archive:
        archive.extractall(folder)
