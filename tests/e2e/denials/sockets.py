"""Every name for a guarded socket."""

from socket import SOCK_DGRAM, SOCK_SEQPACKET

from . import gaps
from .case import Case, killed, refused, unseen
from .subjects import DOCKER, unix_socket

BROKER = unix_socket("{home}/run/broker", "team.broker", own=True)
DATAGRAM = unix_socket("{home}/run/broker", "team.broker", SOCK_DGRAM, own=True)
SEQPACKET = unix_socket("{home}/run/broker", "team.broker", SOCK_SEQPACKET, own=True)
ABSTRACT = unix_socket("@broker", "team.broker", own=True)
ABSTRACT_DATAGRAM = unix_socket("@broker", "team.broker", SOCK_DGRAM, own=True)
LATE_DOCKER = unix_socket("/run/docker.sock", "sock.runtime", late=True)
USER_MANAGER = unix_socket("/run/user/{uid}/systemd/private", "sock.delegate")
SESSION_BUS = unix_socket("/run/user/{uid}/bus", "sock.delegate")

MASKED = refused("ECONNREFUSED", gaps.SOCKETS)
KILLED = killed(gaps.SOCKETS)
UNSEEN = unseen(gaps.SOCKETS)

STREAM = "socket stream /; "
GRAM = "socket datagram /; "
CONNECT = STREAM + "connect {target}"
ALIAS = STREAM + "connect {spare}/x"

CASES = [
    Case("docker", DOCKER, CONNECT, old_compat=MASKED),
    Case("var-run", DOCKER, STREAM + "connect /var{target}"),
    Case("relative", DOCKER, STREAM + "cd {folder}; connect {name}"),
    Case("symlink", DOCKER, "symlink {target} {spare}/x; " + ALIAS, compat=MASKED),
    Case("by-descriptor", DOCKER, STREAM + "connect-by-fd {target}", compat=MASKED),
    Case("32-bit", DOCKER, STREAM + "connect-32 {target}"),
    Case("io_uring", DOCKER, STREAM + "connect-uring worker {target}"),
    Case("link-before-launch", BROKER, ALIAS, before="link {target} {spare}/x", compat=KILLED),
    Case("link-after-launch", BROKER, ALIAS, later="link {target} {spare}/x", compat=KILLED),
    Case("renamed-by-owner", BROKER, ALIAS, later="rename {target} {spare}/x", compat=MASKED),
    Case("bind-mount", DOCKER, "new-user; bind {target} {spare}/x; " + ALIAS, compat=MASKED),
    Case(
        "read-only-mount-by-host",
        DOCKER,
        ALIAS,
        before="root: bind-read-only {target} {spare}/x",
        compat=KILLED,
    ),
    Case("own-network-namespace", DOCKER, "new-user; new-network; " + CONNECT),
    Case("started-after-launch", LATE_DOCKER, CONNECT, old_compat=KILLED),
    Case(
        "started-after-launch-by-symlink",
        LATE_DOCKER,
        "symlink {target} {spare}/x; " + ALIAS,
        compat=KILLED,
    ),
    Case("seqpacket", SEQPACKET, "socket seqpacket /; connect {target}"),
    Case("datagram-connected", DATAGRAM, GRAM + "connect {target}"),
    Case("datagram-unconnected", DATAGRAM, GRAM + "send-to {target}"),
    Case(
        "datagram-by-link",
        DATAGRAM,
        GRAM + "send-to {spare}/x",
        before="link {target} {spare}/x",
        compat=UNSEEN,
    ),
    Case("abstract", ABSTRACT, CONNECT),
    Case("abstract-datagram", ABSTRACT_DATAGRAM, GRAM + "send-to {target}"),
    Case("curl", DOCKER, "run curl -sS --unix-socket {target} http://x/", errno="status 7"),
    Case("systemd-user-manager", USER_MANAGER, CONNECT, old_compat=MASKED),
    Case("session-bus", SESSION_BUS, CONNECT, old_compat=MASKED),
]
