"""`subprocess.run` for git and the like, with a limit on what they print."""

import errno
import os
import select
import selectors
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, CompletedProcess, Popen, TimeoutExpired
from tempfile import SpooledTemporaryFile
from typing import IO

MAX_OUTPUT = 512 * 2**20
_IN_MEMORY = 32 * 2**20
"""More goes to a file until the program has ended, so that a flood is refused before it fills the memory."""
_PIECE = 2**16


def capture(
    argv: Sequence[str],
    *,
    cwd: str | Path,
    env: Mapping[str, str],
    timeout: float,
    given: bytes = b"",
    into: IO[bytes] | None = None,
) -> CompletedProcess[bytes]:
    """Blocks. Raises TimeoutExpired, or OSError. Only the end of stderr is kept. With `into`, stdout goes there."""
    deadline, errors, size = time.monotonic() + timeout, b"", 0
    with (
        SpooledTemporaryFile(_IN_MEMORY) as output,
        Popen(argv, cwd=cwd, env=env, stdin=PIPE, stdout=into or PIPE, stderr=PIPE) as process,
    ):
        try:
            for pipe, data in _exchange(process, given, deadline):
                if (size := size + len(data)) > MAX_OUTPUT:
                    raise OSError(errno.EFBIG, f"{os.path.basename(argv[0])} printed over {MAX_OUTPUT >> 20} MiB")
                if pipe is process.stdout:
                    output.write(data)
                else:
                    errors = (errors + data)[-_PIECE:]
            process.wait(deadline - time.monotonic())
        except TimeoutExpired:
            raise TimeoutExpired(argv, timeout) from None
        finally:
            process.kill()
        output.seek(0)
        return CompletedProcess(argv, process.returncode, output.read(), errors)


def _exchange(process: Popen[bytes], given: bytes, deadline: float) -> Iterator[tuple[object, bytes]]:
    """Writes its input, and yields what each pipe gives until all are closed."""
    assert process.stdin
    unsent = memoryview(given)
    with selectors.PollSelector() as selector:
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            selector.register(pipe, selectors.EVENT_WRITE if pipe is process.stdin else selectors.EVENT_READ)
        while selector.get_map():
            if (seconds := deadline - time.monotonic()) < 0:
                raise TimeoutExpired(process.args, 0)
            for key, _ in selector.select(seconds):
                if key.fileobj is process.stdin:
                    written = len(unsent)
                    with suppress(BrokenPipeError):  # it wants no more
                        written = os.write(key.fd, unsent[: select.PIPE_BUF])
                    if not (unsent := unsent[written:]):
                        selector.unregister(key.fileobj)
                        process.stdin.close()
                elif data := os.read(key.fd, _PIECE):
                    yield key.fileobj, data
                else:
                    selector.unregister(key.fileobj)
