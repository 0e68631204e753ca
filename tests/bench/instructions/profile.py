"""On the host: turns a guest's samples into instructions by function."""

import bisect
import collections
import re
import struct
import subprocess

from .meter import SAMPLE_PERIOD

SAMPLE = 9  # PERF_RECORD_SAMPLE


def symbols(out, daemon):
    """Addresses and names, sorted. A library is one name."""
    table = []
    for line in (out / f"{daemon}.symbols").read_text().splitlines():
        address, _, name = line.split()[:3]
        place = "bpf" if name.startswith(("bpf_prog_", "bpf_trampoline_")) else "kernel"
        name = re.sub(r"^bpf_prog_[0-9a-f]{16}_|(?<=trampoline)_\d+$", "", name)
        table.append((int(address, 16), (place, name)))
    for line in (out / f"{daemon}.maps").read_text().splitlines():
        span, _, offset, *_, path = line.split()
        start = int(span.partition("-")[0], 16)
        if not path.endswith("/picket"):
            table.append((start, ("user", path.rpartition("/")[2])))
        elif int(offset, 16) == 0:
            listing = subprocess.check_output(["nm", "--defined-only", "build/picket"], text=True)
            for address, _, name in map(str.split, listing.splitlines()):
                table.append((start + int(address, 16), ("user", name)))
    return sorted(table)


def samples(data):
    at = 0
    while at < len(data):
        kind, _, size = struct.unpack_from("IHH", data, at)
        if kind == SAMPLE:
            yield struct.unpack_from("QI", data, at + 8)
        at += size


def report(out, name, turns):
    director, daemon = map(int, (out / f"{name}.pids").read_text().split())
    table = symbols(out, daemon)
    addresses = [address for address, _ in table]
    functions, places = collections.Counter(), collections.Counter()
    for address, pid in samples((out / f"{name}.samples").read_bytes()):
        if pid == director:
            continue
        place, function = table[bisect.bisect(addresses, address) - 1][1]
        if pid != daemon and address < 1 << 63:
            place, function = "user", "all"
        place = f"{'collector' if pid == daemon else 'workload'}, {place}"
        functions[place, function] += SAMPLE_PERIOD / turns
        places[place] += SAMPLE_PERIOD / turns
    lines = [f"{cost:14,.0f}  {place}" for place, cost in places.most_common()]
    lines += [f"{cost:14,.0f}  {': '.join(key)}" for key, cost in functions.most_common()]
    (out / f"{name}.profile").write_text("\n".join(lines) + "\n")
