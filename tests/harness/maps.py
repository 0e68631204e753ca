"""A running picket's BPF maps, read and filled from outside through libbpf."""

import contextlib
import ctypes
import errno
import itertools
import os
import re
import struct
from pathlib import Path

from .place import BUILD

HASH, ARRAY, LRU_HASH, ARRAY_OF_MAPS = 1, 2, 9, 12
BATCH = 1024

_libbpf = ctypes.CDLL("libbpf.so.1")
_libbpf.bpf_object__open_file.restype = _libbpf.bpf_object__next_map.restype = ctypes.c_void_p
_libbpf.bpf_map__name.restype = ctypes.c_char_p


def _must(result):
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def _describe(fd, head):
    """The kernel's info on a map or program. `head` is the start of that structure, as sent."""
    info = ctypes.create_string_buffer(head, len(head))
    _must(_libbpf.bpf_obj_get_info_by_fd(fd, info, ctypes.byref(ctypes.c_uint32(len(head)))))
    return info.raw


def declared(engine):
    """The names of the maps in an engine's object, without those that hold its variables."""
    path = os.fsencode(BUILD / "bpf" / f"{engine}.bpf.o")
    code = ctypes.c_void_p(_libbpf.bpf_object__open_file(path, None))
    names, at = set(), None
    assert code, path
    while at := ctypes.c_void_p(_libbpf.bpf_object__next_map(code, at)):
        if not _libbpf.bpf_map__is_internal(at) & 1:
            names.add(_libbpf.bpf_map__name(at).decode())
    _libbpf.bpf_object__close(code)
    return names


class Map:
    def __init__(self, fd):
        self.fd = fd
        fields = struct.unpack("=6I16s", _describe(fd, bytes(40)))
        self.type, _, self.key_size, self.value_size, self.limit = fields[:5]
        self.name = fields[6].rstrip(b"\0").decode()

    def key(self, number):
        return number.to_bytes(self.key_size, "little")

    def get(self, key):
        value = ctypes.create_string_buffer(self.value_size)
        return value.raw if _libbpf.bpf_map_lookup_elem(self.fd, key, value) == 0 else None

    def keys(self):
        """Of a hash, or of the places in use in an array of maps."""
        if self.type == ARRAY_OF_MAPS:
            return [key for key in map(self.key, range(self.limit)) if self.get(key)]
        keys = ctypes.create_string_buffer(BATCH * self.key_size)
        values = ctypes.create_string_buffer(BATCH * self.value_size)
        found, start, end = [], None, ctypes.byref(ctypes.c_uint64())
        while True:
            count = ctypes.c_uint32(BATCH)
            result = _libbpf.bpf_map_lookup_batch(
                self.fd, start, end, keys, values, ctypes.byref(count), None
            )
            batch = keys.raw[: count.value * self.key_size]
            found += [batch[at : at + self.key_size] for at in range(0, len(batch), self.key_size)]
            if result == -errno.ENOENT:
                return found
            _must(result)
            start = end

    def put(self, keys, value=b""):
        """Stores one value under each of the joined keys, until the map is full. Gives how many."""
        count = ctypes.c_uint32(len(keys) // self.key_size)
        values = value.ljust(self.value_size, b"\0") * count.value
        result = _libbpf.bpf_map_update_batch(self.fd, keys, values, ctypes.byref(count), None)
        if result != -errno.E2BIG:
            _must(result)
        return count.value

    def delete(self, key):
        _must(_libbpf.bpf_map_delete_elem(self.fd, key))

    def strangers(self, count, first=1 << 30):
        """Joined keys that stand for no task, thread, session or inode."""
        layout = "=I" if self.key_size == 4 else f"=Q{self.key_size - 8}x"
        return b"".join(map(struct.Struct(layout).pack, range(first, first + count)))

    @contextlib.contextmanager
    def filled(self):
        """A hash, with no room left. An entry that picket removes meanwhile makes room again."""
        keys = self.strangers(self.limit + 1)
        count = ctypes.c_uint32(self.put(keys))
        try:
            assert 0 < count.value <= self.limit
            yield
        finally:
            _must(_libbpf.bpf_map_delete_batch(self.fd, keys, ctypes.byref(count), None))

    @contextlib.contextmanager
    def occupied(self, indexes, value):
        """An array, with a value in these places, which are empty again afterwards."""
        keys = b"".join(map(self.key, indexes))
        self.put(keys, value)
        try:
            yield
        finally:
            self.put(keys)

    @contextlib.contextmanager
    def inner(self, index):
        """A descriptor of the map at this place in an array of maps."""
        fd = _must(_libbpf.bpf_map_get_fd_by_id(*struct.unpack("=I", self.get(self.key(index)))))
        try:
            yield fd
        finally:
            os.close(fd)

    def flood(self):
        """Pushes every entry out of an LRU hash, which has a list for each processor."""
        old, allowed = self.keys(), os.sched_getaffinity(0)
        cpus = itertools.cycle(allowed)
        try:
            for turn in range(1, 20 * len(allowed)):
                os.sched_setaffinity(0, {next(cpus)})
                for part in range(16):
                    # Twice, since entries that are used once only push each other out.
                    self.put(self.strangers(self.limit // 16, first=turn << 32 | part << 24) * 2)
                if not set(old) & set(self.keys()):
                    return
        finally:
            os.sched_setaffinity(0, allowed)
        raise AssertionError(f"{self.name} keeps its old entries")


def descriptors(pid):
    """What the kernel says of each of a process's descriptors."""
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            texts.append(path.read_text())
    return texts


def _maps_of_program(number):
    ids = (ctypes.c_uint32 * 64)()
    fd = _must(_libbpf.bpf_prog_get_fd_by_id(number))
    info = _describe(fd, struct.pack("=52xIQ", len(ids), ctypes.addressof(ids)))
    os.close(fd)
    return ids[: struct.unpack_from("=I", info, 52)[0]]


@contextlib.contextmanager
def maps_of(picket):
    """By name, every map that the daemon's programs use, pinned or not."""
    programs = re.findall(r"^prog_id:\s*(\d+)", "".join(descriptors(picket.daemon.pid)), re.M)
    ids = {number for program in set(programs) for number in _maps_of_program(int(program))}
    opened = [Map(_must(_libbpf.bpf_map_get_fd_by_id(number))) for number in ids]
    try:
        yield {found.name: found for found in opened}
    finally:
        for found in opened:
            os.close(found.fd)


def policies(tables):
    """How many have an image or a label in the kernel, without the table of DNS zones."""
    slots = {int.from_bytes(key, "little") for key in tables["images"].keys()}
    slots |= {struct.unpack("=16xI4x", key)[0] for key in tables["labels"].keys()}
    return len(slots - {0})


def label_device(key):
    """As stat() gives it."""
    return os.makedev(*divmod(struct.unpack("=8xI12x", key)[0], 1 << 20))
