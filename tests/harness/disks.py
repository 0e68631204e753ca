"""Real filesystems on loop devices, in a guest. Each is made once."""

import functools
from pathlib import Path

from .place import IN_GUEST
from .users import ROOT

MKFS = {
    "ext4": "mkfs.ext4 -q -O ^has_journal -N 4096",
    "btrfs": "mkfs.btrfs -q",
    "xfs": "mkfs.xfs -q",
}


@functools.cache
def mounted(kind):
    """Gives a folder on "tmpfs", "overlay", or one of MKFS."""
    top = Path("/home", kind)
    top.mkdir()
    if kind in MKFS:
        assert IN_GUEST, "loop devices belong to the whole machine"
        script = f"truncate -s 320M {top}.img && {MKFS[kind]} {top}.img && modprobe -a loop {kind}"
        ROOT.run(f"{script} && mount -o loop {top}.img {top}", check=True)
    elif kind == "overlay":
        base = mounted("ext4") if IN_GUEST else top.parent
        layers = {name: base / f"overlay-{name}" for name in ("lowerdir", "upperdir", "workdir")}
        for layer in layers.values():
            layer.mkdir()
        options = ",".join(f"{name}={layer}" for name, layer in layers.items())
        ROOT.run(["mount", "-t", "overlay", "-o", options, "overlay", top], check=True)
    return top


def drop_caches():
    assert IN_GUEST, "the caches belong to the whole machine"
    for path in Path("/home").glob("*.img"):
        ROOT.run(["sync", "-f", path.with_suffix("")])
    Path("/proc/sys/vm/drop_caches").write_text("2")
