"""The kernel's caches of verdicts, on the lsm engine."""

import contextlib
import ctypes
import mmap
import os
import signal
from pathlib import Path

UNSETTLED = slice(24, 32)  # of struct pk_globals

_libbpf = ctypes.CDLL("libbpf.so.1")


def resume():
    """A folder's rename switches them off for a second. No rename may be under way."""
    pins = list(Path("/sys/fs/bpf/picket").glob("*/*/maps/globals"))
    assert pins
    for pin in pins:
        with open(_libbpf.bpf_obj_get(bytes(pin)), "r+b", buffering=0) as table:
            with mmap.mmap(table.fileno(), mmap.PAGESIZE) as shared:
                shared[UNSETTLED] = bytes(8)


@contextlib.contextmanager
def unattended(picket):
    """A collector labels what appears, which empties the caches, right or wrong."""
    os.kill(picket.daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(picket.daemon.pid, signal.SIGCONT)
