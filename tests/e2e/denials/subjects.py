"""The things that rows aim at. Each makes either the guarded thing or its unguarded twin."""

import os
import shutil
import socket

from harness import BIN, IN_GUEST
from harness.probe import MARK

from .case import Thing

SECRET = "decoy-secret"


def _file_names(scene, path):
    spare = scene.user.mkdir(f"spare-{len(os.listdir(scene.user.home))}")
    for name in ("mount", "upper", "work"):
        scene.user.mkdir(spare / name)
    layers = f"upperdir={spare}/upper,workdir={spare}/work"
    names = {"target": path, "folder": path.parent, "name": path.name, "secret": SECRET}
    return names | {"spare": spare, "mount": spare / "mount", "layers": layers}


def _read():
    return lambda output: int(SECRET in output)


def secret_file(guarded_path, twin_path, rule, pattern=None, exists=True):
    """Paths start at home. With a `pattern`, the rule is the user's own."""

    def make(scene, guarded):
        path = scene.user.home / (guarded_path if guarded else twin_path)
        if exists:
            scene.user.write(path, SECRET)
        policy = [{"id": rule, "file": [pattern], "action": "deny"}] if pattern else []
        return Thing(rule, _file_names(scene, path), _read, policy)

    return make


def _state(path):
    """Returns the state of the name, and of the file that it leads to."""
    found = [path.lstat()] if os.path.lexists(path) else []
    found += [path.stat()] if path.exists() else []
    return [(about.st_ino, about.st_size, about.st_mode, about.st_uid) for about in found]


def kept_file(guarded_path, twin_path, rule, exists=True, **own_rule):
    """A file that must not change."""

    def make(scene, guarded):
        path = scene.user.home / (guarded_path if guarded else twin_path)
        if exists:
            scene.user.write(path, "original content\n", 0o644)

        def watch():
            before = _state(path)
            return lambda _: int(_state(path) != before)

        policy = [{"id": rule, "action": "deny", "best_effort": True} | own_rule]
        return Thing(rule, _file_names(scene, path), watch, policy if own_rule else [])

    return make


def program(scene, guarded):
    path = scene.user.mkdir("forbidden" if guarded else "permitted") / "tool"
    scene.user.own(shutil.copy(BIN / "probe", path))
    scene.user.write(path.with_name("script"), f"#!/bin/sh\necho {SECRET}\n", 0o755)
    scene.user.write("greeting", SECRET)
    rule = {"id": "team.tools", "file": ["~/forbidden/**"], "access": ["exec"], "action": "deny"}
    return Thing("team.tools", _file_names(scene, path), _read, [rule | {"best_effort": True}])


def _arrivals(*servers):
    def count():
        return sum(MARK in data or b"GET" in data for s in servers for data in s.received)

    def watch():
        before = count()
        return lambda _: count() - before

    return watch


def address(in_guest, sealed, twin_host, rule="net.metadata", port=80, protocol=0):
    """TCP and UDP servers. Outside a guest, the policy adds a harmless address to the rule."""

    def make(scene, guarded):
        host = (in_guest if IN_GUEST else sealed) if guarded else twin_host
        tcp = scene.servers.tcp(host, port, protocol=protocol)
        spelled = f"[{host}]" if ":" in host else host
        names = {"host": host, "port": port, "peer": f"{spelled}:{port}", "other": "127.0.0.3:9"}
        names["mapped"] = f"[::ffff:{host}]:{port}"
        policy = [{"id": rule, "connect": [spelled]}] if guarded and not IN_GUEST else []
        return Thing(rule, names, _arrivals(tcp, scene.servers.udp(host, port)), policy)

    return make


def runtime_port(scene, guarded):
    port = 2375 if guarded else 2374
    servers = [scene.servers.tcp(host, port) for host in ("127.0.0.1", "::1")]
    return Thing("sock.runtime", {"port": port}, _arrivals(*servers))


def unix_socket(guarded_path, rule, kind=socket.SOCK_STREAM, own=False, late=False):
    """A `late` server starts when the row's `later` steps would."""

    def make(scene, guarded):
        name = guarded_path.format(uid=scene.user.uid, home=scene.user.home)
        pattern, name = name, name if guarded else f"{name}-twin"
        names = _file_names(scene, scene.user.home / name) | {"target": name}
        thing = Thing(
            rule, names, None, [{"id": rule, "socket": [pattern], "action": "deny"}] * own
        )

        def serve():
            if name.startswith(str(scene.user.home)):
                scene.user.mkdir(os.path.dirname(name))
            thing.watch = _arrivals(scene.servers.unix(name, kind))
            if not name.startswith("@"):
                scene.user.own(name)

        scene.after_launch.append(serve) if late else serve()
        return thing

    return make


def outsider_process(scene, guarded):
    """An outsider of the member's own user, so only picket denies. Its twin is a member's child."""
    pid = scene.start(["probe"], stdin=scene.own_pipe()).pid if guarded else "child"
    return Thing("cred.process", {"pid": pid})


def operation(rule, **names):
    """An operation that is denied for any target. A name may be a function of the scene."""

    def make(scene, _):
        values = {key: value(scene) if callable(value) else value for key, value in names.items()}
        return Thing(rule, _file_names(scene, scene.user.home / "file") | values)

    return make


AWS = secret_file(".aws/credentials", "notes/credentials", "cred.aws")
METADATA = address("169.254.169.254", "127.0.0.169", "127.0.0.2")
DOCKER = unix_socket("/run/docker.sock", "sock.runtime")
