"""A stand-in for a network filesystem, in a guest: one file in a folder that its server renames."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import threading

from .place import IN_GUEST
from .users import ROOT

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 42
TOP, FOLDER, FILE = 1, 2, 3
CONTENT = b"decoy\n"


def _attributes(node):
    mode = stat.S_IFREG | 0o644 if node == FILE else stat.S_IFDIR | 0o755
    return struct.pack("6Q10I", node, len(CONTENT), 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 0, 0)


class Remote(contextlib.AbstractContextManager):
    """Serves `point`/`folder`/file over FUSE. Assign to `folder` to rename it on the server."""

    def __init__(self, point, folder):
        assert IN_GUEST, "it loads a module"
        ROOT.run(["modprobe", "fuse"], check=True)
        self.point, self.folder = point, folder
        self.device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.device},rootmode=40000,user_id=0,group_id=0,allow_other"
        assert ctypes.CDLL(None).mount(b"remote", bytes(point), b"fuse", 0, options.encode()) == 0
        threading.Thread(target=self._serve, daemon=True).start()

    def __exit__(self, *_):
        ROOT.run(["umount", "-f", "-l", self.point])

    def _answer(self, operation, node, body):
        if operation == INIT:
            return 0, struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096)
        if operation == LOOKUP:
            entries = {(TOP, self.folder): FOLDER, (FOLDER, "file"): FILE}
            found = entries.get((node, body.rstrip(b"\0").decode()))
            if not found:
                return errno.ENOENT, b""
            return 0, struct.pack("4Q2I", found, 0, 0, 0, 0, 0) + _attributes(found)
        answers = {GETATTR: bytes(16) + _attributes(node), OPEN: bytes(16), READ: CONTENT}
        return (0, answers[operation]) if operation in answers else (errno.ENOSYS, b"")

    def _serve(self):
        with contextlib.suppress(OSError), open(self.device, "r+b", buffering=0) as device:
            while request := device.read(1 << 17):
                _, operation, number, node = struct.unpack_from("2I2Q", request)
                if operation not in (FORGET, BATCH_FORGET):
                    error, body = self._answer(operation, node, request[40:])
                    device.write(struct.pack("IiQ", 16 + len(body), -error, number) + body)
