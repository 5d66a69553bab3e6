"""A mounted file system that ignores case and Unicode form and keeps both, as macOS's does. It runs on FUSE."""

import os
import subprocess
import sys
from contextlib import contextmanager
from unicodedata import normalize

import pytest


@contextmanager
def mounted(folder, kind="folding"):
    """Covers an empty folder. Its type is `fuse.KIND`."""
    behind = folder.with_name(f"{folder.name}-behind")
    behind.mkdir()
    with subprocess.Popen([sys.executable, __file__, behind, folder, kind], stdout=subprocess.PIPE) as server:
        if not server.stdout.readline():
            pytest.skip("no FUSE file system can be mounted here")
        try:
            yield folder
        finally:
            server.terminate()


def serve(behind, folder, kind):
    import mfusepy

    def stored(path):
        found = behind
        for name in filter(None, path.split("/")):
            names = {normalize("NFD", each).casefold(): each for each in os.listdir(found)}
            found += "/" + names.get(normalize("NFD", name).casefold(), name)
        return found

    def passed_on(call):
        return lambda self, path, *rest: call(stored(path), *rest) or 0

    class Folding(mfusepy.Operations):
        use_ns = True
        chmod, chown, mkdir, rmdir = map(passed_on, (os.chmod, os.chown, os.mkdir, os.rmdir))
        open, readlink, unlink = map(passed_on, (os.open, os.readlink, os.unlink))

        def init(self, path):
            print("mounted", flush=True)

        def getattr(self, path, fh=None):
            status = os.lstat(stored(path))
            times = {f"st_{name}": getattr(status, f"st_{name}_ns") for name in ("atime", "mtime", "ctime")}
            return times | {
                name: getattr(status, name) for name in ("st_mode", "st_size", "st_nlink", "st_uid", "st_gid")
            }

        def readdir(self, path, fh):
            return [".", "..", *os.listdir(stored(path))]

        def create(self, path, mode, flags=None):
            return os.open(stored(path), os.O_RDWR | os.O_CREAT, mode)

        def read(self, path, size, offset, fh):
            return os.pread(fh, size, offset)

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def truncate(self, path, length, fh=None):
            os.truncate(stored(path), length)

        def release(self, path, fh):
            os.close(fh)

        def utimens(self, path, times=None):
            os.utime(stored(path))

        def rename(self, old, new):
            source, target = stored(old), stored(new)
            os.rename(source, f"{os.path.dirname(target)}/{os.path.basename(new)}" if source == target else target)

    options = {"foreground": True, "nothreads": True, "attr_timeout": 0, "entry_timeout": 0, "auto_unmount": True}
    mfusepy.FUSE(Folding(), folder, subtype=kind, **options)


if __name__ == "__main__":
    serve(*sys.argv[1:])
