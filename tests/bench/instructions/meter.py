"""Counts the instructions of the whole machine. Under -icount, a nanosecond is one."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import re
import struct
import time
from pathlib import Path

OUT = Path(os.environ.get("PICKET_OUT", "."))
SAMPLE_PERIOD = 10_007
# A tenth of a second with fewer instructions than this is idle.
QUIET = 1_500_000


def busy():
    """All that has run since boot, less this process, which only directs."""
    text = Path("/proc/timer_list").read_text()
    idle = sum(map(int, re.findall(r"\.(?:idle|iowait)_sleeptime\s*: (\d+)", text)))
    return int(re.search(r"now at (\d+)", text)[1]) - idle - time.process_time_ns()


def settle(tenths):
    """Returns once the machine has been idle for so long."""
    calm, before = 0, busy()
    while calm < tenths:
        time.sleep(0.1)
        now = busy()
        calm, before = calm + 1 if now - before < QUIET else 0, now


@contextlib.contextmanager
def sampling(name):
    """Leaves the kernel's samples of the instruction pointer in NAME.samples."""
    perf_event_open, enable, disable = 298, 0x2400, 0x2401
    software, cpu_clock, ip_and_tid, disabled_and_not_idle = 1, 0, 3, 1 | 1 << 7
    fields = software, 64, cpu_clock, SAMPLE_PERIOD, ip_and_tid, 0, disabled_and_not_idle
    attributes = struct.pack("IIQQQQQ", *fields).ljust(64, b"\0")
    fd = ctypes.CDLL(None).syscall(perf_event_open, attributes, -1, 0, -1, 0)
    with open(fd), mmap.mmap(fd, mmap.PAGESIZE + (32 << 20)) as ring:
        fcntl.ioctl(fd, enable)
        yield
        fcntl.ioctl(fd, disable)
        (head,) = struct.unpack_from("Q", ring, 1024)
        (OUT / f"{name}.samples").write_bytes(ring[mmap.PAGESIZE : mmap.PAGESIZE + head])
