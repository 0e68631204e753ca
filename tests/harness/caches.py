"""The kernel's caches of verdicts, on the lsm engine."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import select
import signal
import struct
import threading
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
def locked(folder):
    """Holds a folder's lock, by listing it into a page that userfaultfd does not supply."""
    userfaultfd, getdents64, api, register = 323, 217, 0xC018AA3F, 0xC020AA00
    call, page = ctypes.CDLL(None).syscall, mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    faults, listed = call(userfaultfd, os.O_NONBLOCK | os.O_CLOEXEC), os.open(folder, os.O_RDONLY)
    fcntl.ioctl(faults, api, struct.pack("3Q", 0xAA, 0, 0))
    fcntl.ioctl(faults, register, struct.pack("4Q", address, len(page), 1, 0))
    arguments = (getdents64, listed, ctypes.c_void_p(address), len(page))
    lister = threading.Thread(target=call, args=arguments)
    lister.start()
    select.select([faults], [], [])
    try:
        yield
    finally:
        os.close(faults)
        lister.join()
        os.close(listed)


@contextlib.contextmanager
def unattended(picket):
    """A collector labels what appears, which empties the caches, right or wrong."""
    os.kill(picket.daemon.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(picket.daemon.pid, signal.SIGCONT)
