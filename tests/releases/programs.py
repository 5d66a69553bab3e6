"""A release's clients, its manual and its tests of the public API. They are zipped, so that no edit reaches them."""

import zipfile

from tests.releases import ROOT

EXAMPLES = "tests/test_examples.py"
SUITES = ("tests/kit/", "tests/client/", EXAMPLES)
_ARCHIVES = {
    "programs.zip": [
        *("pyproject.toml", "README.md", "docs/*.md", "tests/conftest.py", "tests/helpers/*.py"),
        *("tests/kit/**/*", "tests/client/**/*", EXAMPLES),
    ],
    "clients.zip": [
        *("editor_clients/nvim/**/*.lua", "editor_clients/python/agentls_client/*.py"),
        "protocol/agentls_protocol/*.py",
    ],
}


def record(folder, root=ROOT):
    for name, patterns in _ARCHIVES.items():
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
            for path in sorted(path for pattern in patterns for path in root.glob(pattern)):
                if path.is_file() and "__pycache__" not in path.parts:
                    archive.write(path, path.relative_to(root))


def files(release):
    """Each file's content by its path."""
    with zipfile.ZipFile(release / "programs.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def unpack(release, folder, name="programs.zip"):
    with zipfile.ZipFile(release / name) as archive:
        archive.extractall(folder)
