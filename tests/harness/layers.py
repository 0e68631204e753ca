"""Checks the layout of the C source, and prints what breaks it. Arguments pick files by prefix.

A file includes only its own folder and those before it in ORDER. A function that other files can
call is declared in the header of the same name, so calls follow that order too.
"""

import re
import sys
from pathlib import Path

ORDER = """
    abi logic lib net hooks
    base yaml event
    policy policy/parse policy/compile policy/scan policy/eval
    journal container ipc launcher
    sensor sensor/fanotify sensor/labels sensor/engine
    detect ingest
    exporters/format exporters/sink exporters/sink/exporter
    forensics/source forensics/report forensics/advise
    daemon/config daemon/core daemon/sessions daemon/watch daemon/control daemon cli
""".split()
KERNEL_ONLY = {"lib", "net", "hooks"}

INCLUDE = re.compile(r'^#include "(.+)/.+"', re.M)
DEFINITION = re.compile(r"^(?!static\b)[a-z][^(){};=#]*?\b(\w+)\([^{};]*\)\n\{", re.M)


def folder_of(path):
    return str(path.parent).removeprefix("userspace/").removeprefix("bpf/")


def include_faults(path, text):
    own = folder_of(path)
    if own == "bpf":
        return
    if own not in ORDER:
        yield f"its folder is not in the order of {__file__}"
        return
    allowed = set(ORDER[: ORDER.index(own) + 1])
    if path.parts[0] != "bpf":
        allowed -= KERNEL_ONLY
    for folder in sorted(set(INCLUDE.findall(text)) - allowed):
        yield f"{own} may not include {folder}"


def header_faults(path, text):
    if path.suffix != ".c" or path.parts[0] == "bpf":
        return
    header = path.with_suffix(".h")
    declared = header.read_text() if header.exists() else ""
    for name in DEFINITION.findall(text):
        if name != "main" and not re.search(rf"\b{name}\(", declared):
            yield f"{name}() is not declared in {header.name}"


def main(prefixes):
    faults = [
        f"{path}: {fault}"
        for top in ("bpf", "userspace", "exporters")
        for path in sorted(Path(top).rglob("*.[ch]"))
        if str(path).startswith(tuple(prefixes) or "")
        for check in (include_faults, header_faults)
        for fault in check(path, path.read_text())
    ]
    print(*faults, sep="\n", end="\n" if faults else "")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
