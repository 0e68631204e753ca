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
SAMPLE_PERIOD = 50_021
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
    for _ in range(300):
        time.sleep(0.1)
        spent = busy() - before
        calm, before = calm + 1 if spent < QUIET else 0, before + spent
        if calm == tenths:
            return
    raise TimeoutError(f"the machine stays busy, at {spent:,} instructions in a tenth of a second")


class Sampler:
    """Samples the instruction pointer in every process that this one starts from now on."""

    def __init__(self):
        perf_event_open, software, cpu_clock, ip_and_tid, disabled_and_inherited = 298, 1, 0, 3, 3
        fields = software, 64, cpu_clock, SAMPLE_PERIOD, ip_and_tid, 0, disabled_and_inherited
        attributes = struct.pack("IIQQQQQ", *fields).ljust(64, b"\0")
        self.fd = ctypes.CDLL(None).syscall(perf_event_open, attributes, 0, 0, -1, 0)
        self.ring = mmap.mmap(self.fd, mmap.PAGESIZE + (32 << 20))

    def head(self):
        return mmap.PAGESIZE + struct.unpack_from("Q", self.ring, 1024)[0]

    @contextlib.contextmanager
    def into(self, path):
        enable, disable, start = 0x2400, 0x2401, self.head()
        fcntl.ioctl(self.fd, enable)
        yield
        fcntl.ioctl(self.fd, disable)
        path.write_bytes(self.ring[start : self.head()])
