"""Accounts that exist only in the private /etc of a seal or guest."""

import itertools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .place import PATH, PLACE
from .waiting import LIMIT, wait_for

_uids = itertools.count(42001)


def words(command):
    """A string is a shell script; a list may hold paths, numbers and bytes."""
    if isinstance(command, str):
        return ["sh", "-c", command]
    return [word if isinstance(word, bytes) else str(word) for word in command]


def _has_loaded(pid):
    """Popen returns in the middle of exec, while /proc/PID is still root's and has no arguments."""
    folder = Path(f"/proc/{pid}")
    state = (folder / "stat").read_bytes().rpartition(b")")[2].split()[0]
    return state in (b"Z", b"T") or (folder / "cmdline").read_bytes()


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    home: Path

    @classmethod
    def create(cls, home=None):
        assert PLACE, "accounts are made only in a seal or guest"
        uid = next(_uids)
        name = f"user{uid}"
        user = cls(name, uid, Path(home or f"/home/{name}"))
        with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
            passwd.write(f"{name}:*:{uid}:{uid}::{user.home}:/bin/bash\n")
            group.write(f"{name}:x:{uid}:\n")
        user.home.mkdir(parents=True, exist_ok=True)
        user.own(user.home)
        return user

    def own(self, path):
        os.chown(path, self.uid, self.uid, follow_symlinks=False)
        return path

    def mkdir(self, path):
        """Makes a folder and its parents as this user. A relative path starts at home."""
        path = self.home / path
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            self.own(path)
        return path

    def write(self, path, content="decoy\n", mode=0o600):
        """Makes a file as this user, and gives its path."""
        path = self.home / path
        self.mkdir(path.parent)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        path.chmod(mode)
        return self.own(path)

    def environment(self, extra=None):
        base = {"PATH": PATH, "LANG": "C.UTF-8", "TERM": "xterm", "SHELL": "/bin/bash"}
        base |= {"HOME": self.home, "USER": self.name, "LOGNAME": self.name}
        return {name: str(value) for name, value in (base | (extra or {})).items()}

    def popen(self, command, env=None, **options):
        """Starts a command as this user, outside picket. Options are those of Popen."""
        process = self._spawn(command, env, **options)
        wait_for(lambda: _has_loaded(process.pid), f"the exec of {process.args}")
        return process

    def _spawn(self, command, env=None, **options):
        defaults = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults |= {"cwd": self.home if PLACE else None, "errors": "surrogateescape"}
        if self.uid:
            defaults |= {"user": self.uid, "group": self.uid, "extra_groups": []}
        return subprocess.Popen(words(command), env=self.environment(env), **(defaults | options))

    def run(self, command, input=None, timeout=LIMIT, check=False, **options):
        """Runs a command as this user, outside picket: the control of a denial test."""
        return Result.of(self._spawn(command, **options), input, timeout, check)


ROOT = User("root", 0, Path("/root"))


@dataclass
class Result:
    status: int  # negative for a signal
    stdout: str
    stderr: str

    @classmethod
    def of(cls, process, input=None, timeout=LIMIT, check=False):
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired as late:
            process.kill()
            raise AssertionError(f"{late}\nstdout: {late.stdout}\nstderr: {late.stderr}") from None
        result = cls(process.returncode, stdout, stderr)
        assert not check or result.status == 0, f"{process.args}: {result}"
        return result
