import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # mallopt(3)


@contextmanager
def retain_freed_memory() -> Iterator[None]:
    """glibc returns large blocks to the kernel, so each step would fault them in again.

    The settings stay for the life of the process. What was kept is handed back on leaving.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    libc.mallopt(_MMAP_MAX, 0)
    try:
        yield
    finally:
        libc.malloc_trim(0)  # an idle worker should not sit on gigabytes
