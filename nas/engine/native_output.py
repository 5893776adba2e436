import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_one_at_a_time = threading.RLock()  # or one thread would restore what another had diverted


@contextmanager
def captured_stderr() -> Iterator[IO[bytes]]:
    """Divert standard error to a file. C++ libraries write past `sys.stderr`."""
    sys.stderr.flush()
    with _one_at_a_time, tempfile.TemporaryFile() as capture:
        original = os.dup(2)
        os.dup2(capture.fileno(), 2)
        try:
            yield capture
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)
