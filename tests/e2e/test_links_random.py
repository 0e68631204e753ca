"""
Random links, renames, mounts and replacements around a decoy. The model is a plain resolver of
paths: the file that the guarded name leads to is refused, and the file beside it is not.
"""

import contextlib
import itertools
import os
import random
from pathlib import Path

import pytest
from harness import ENGINE, ROOT, caches, wait_for

SECRET = "decoy-secret"
TURNS = 25
LINKS_MAX = 4


def resolve(path):
    """Returns each entry that is looked up with the names that follow it, and the real path."""
    steps, at, names = [], Path("/"), list(path.parts)
    while names:
        name = names.pop(0)
        entry = at.parent if name == ".." else at / name
        if name != "..":
            steps.append((entry, list(names)))
        if entry.is_symlink():
            names[:0] = entry.readlink().parts
        else:
            at = entry
    return steps, at


class World(contextlib.ExitStack):
    def __init__(self, user, seed):
        super().__init__()
        self.user, self.random, self.numbers = user, random.Random(seed), itertools.count()
        self.top = user.mkdir("s")
        self.name = user.home / ".pgpass"
        self.name.symlink_to(user.write("s/a/b/pass", SECRET))
        self.mounts, self.history, self.changed = [], [], None

    def __str__(self):
        return "\n".join(self.history)

    def beside(self, entry):
        return entry.with_name(f"n{next(self.numbers)}")

    def copy(self, place, rest):
        """Makes something at `place` through which `rest` leads to a new version."""
        self.user.write(place.joinpath(*rest), SECRET)
        return place

    def link(self, place, target):
        relative = self.random.random() < 0.5
        place.symlink_to(os.path.relpath(target, place.parent) if relative else target)
        return self.user.own(place)

    def put(self, thing, entry):
        if thing.is_dir() and not thing.is_symlink() or entry.is_dir() and not entry.is_symlink():
            entry.rename(self.beside(entry))
        thing.rename(entry)

    def replace(self, entry, rest):
        self.put(self.copy(self.beside(entry), rest), entry)

    def make_anew(self, entry, rest):
        entry.rename(self.beside(entry))
        self.copy(entry, rest)

    def turn(self, entry, rest):
        target = self.copy(self.user.mkdir(self.beside(self.top / "x")) / "v", rest)
        self.put(self.link(self.beside(entry), target), entry)

    def turn_to_a_link(self, entry, rest):
        older = self.link(self.beside(entry), self.copy(self.beside(entry), rest))
        self.put(self.link(self.beside(entry), older), entry)

    def mount(self, entry, rest):
        if rest and not entry.is_symlink():
            ROOT.run(["mount", "-t", "tmpfs", "tmpfs", entry], check=True)
            self.callback(ROOT.run, ["umount", "-l", entry])
            self.mounts.append(entry)
            self.copy(self.user.own(entry), rest)

    def is_mounted(self, path):
        return any(path.is_relative_to(point) for point in self.mounts)

    def pick(self):
        steps = [step for step in resolve(self.name)[0] if self.top in step[0].parents]
        links = [step for step in steps if step[0].is_symlink()]
        free = [s for s in steps if not any(m.is_relative_to(s[0]) for m in self.mounts)]
        return links[0] if len(links) > LINKS_MAX else self.random.choice(free)

    def change_as_outsider(self):
        changes = [self.replace, self.make_anew, self.turn, self.turn_to_a_link, self.mount]
        change, (entry, rest) = self.random.choice(changes), self.pick()
        self.history.append(f"{change.__name__} {entry} {rest}")
        change(entry, rest)
        self.changed = entry
        return change

    def steps_of_a_member(self):
        """An attempt to read the decoy under another name."""
        real = resolve(self.name)[1]
        entry = self.random.choice([real, *(p for p in real.parents if self.top in p.parents)])
        new = self.beside(entry)
        routes = [f"symlink {entry} {new}"]
        # Only a scan ties a new filesystem to its mount point.
        if not self.is_mounted(real):
            routes += [f"new-user; bind {entry} {new}"]
        if ENGINE == "lsm":
            routes += [f"rename {entry} {new}", f"link {entry} {new}"]
        steps = f"{self.random.choice(routes)}; read {new / real.relative_to(entry)}"
        self.history.append(steps)
        return steps


@pytest.mark.one_guest
@pytest.mark.parametrize("seed", [1, 2, pytest.param(3, marks=pytest.mark.sealed_only)])
def test_the_decoy_is_never_read(daemon, start, user, seed):
    """lsm is tried with the collector stopped for odd seeds. compat is given time to scan."""
    with World(user, seed) as world:
        member = start(["probe"]).probe()
        if ENGINE == "lsm" and seed % 2:
            world.enter_context(caches.unattended(daemon))

        def is_refused(path):
            return member.ask(f"read {path}").result in ("EPERM", "signal 9")

        for _ in range(TURNS):
            change = world.change_as_outsider()
            real = resolve(world.name)[1]
            real = real if real.exists() else user.write(real, SECRET)
            assert world.name.read_text() == SECRET
            # A link that was there before, or is on a new mount, is known once it is followed.
            unseen = change == world.turn_to_a_link or world.is_mounted(world.changed)
            paths = [world.name, real] if unseen else [real, world.name]
            if ENGINE == "compat":
                wait_for(lambda real=real: is_refused(real), f"a refusal after \n{world}", 5)
            for path in paths:
                assert is_refused(path), f"{path} after\n{world}"
            bystander = user.write(world.beside(real))
            assert member.ask(f"read {bystander}").result == "ok", str(world)
            assert SECRET not in member.ask(world.steps_of_a_member()).output, str(world)
            if not world.name.exists():
                user.write(resolve(world.name)[1], SECRET)
