"""Every route by which a packet can reach a guarded address."""

from socket import IPPROTO_SCTP

from . import gaps
from .case import DENIED, Case, unseen
from .subjects import METADATA, address, runtime_port

METADATA6 = address("fd00:ec2::254", "2001:db8::169", "2001:db8::2")
LINK_LOCAL = address("169.254.169.254", None, "198.51.100.2")
SCTP = address("169.254.169.254", None, "198.51.100.2", protocol=IPPROTO_SCTP)
RAW = "tamper.raw-network"

TCP = "socket stream {peer}; "
UDP = "socket datagram {peer}; "
PLAIN = UDP + "send-to {peer}"

CASES = [
    Case("tcp", METADATA, TCP + "connect {peer}", old_compat=DENIED),
    Case("tcp-ipv6", METADATA6, TCP + "connect {peer}", old_compat=DENIED),
    Case("tcp-mapped", METADATA, "socket stream {mapped}; connect {mapped}"),
    Case("tcp-32-bit", METADATA, TCP + "connect-32 {peer}"),
    Case("tcp-io_uring", METADATA, TCP + "connect-uring inline {peer}"),
    Case("tcp-io_uring-worker", METADATA, TCP + "connect-uring worker {peer}"),
    Case("tcp-io_uring-sqpoll", METADATA, TCP + "connect-uring sqpoll {peer}"),
    Case("fast-open", METADATA, TCP + "send-fast-open {peer}"),
    Case("fast-open-mapped", METADATA, "socket stream {mapped}; send-fast-open {mapped}"),
    Case("fast-open-deferred", METADATA, TCP + "defer-connect; connect {peer}"),
    Case("mptcp", METADATA, "socket mptcp {peer}; connect {peer}", guest=True),
    Case("sctp", SCTP, "socket sctp {peer}; connect {peer}", guest=True),
    Case("udp-connected", METADATA, UDP + "connect {peer}"),
    Case("udp-unconnected", METADATA, PLAIN, old_compat=DENIED),
    Case("udp-ipv6", METADATA6, PLAIN),
    Case("udp-mapped", METADATA, "socket datagram {mapped}; send-to {mapped}"),
    Case("udp-ipv4-on-an-ipv6-socket", METADATA, "socket datagram {mapped}; send-to {peer}"),
    Case("udp-af_unspec", METADATA, UDP + "send-unspecified {peer}"),
    Case("udp-connected-elsewhere", METADATA, UDP + "connect-only {other}; send-to {peer}"),
    Case("udp-second-of-a-batch", METADATA, UDP + "send-batch {other} {peer}"),
    Case("udp-io_uring", METADATA, UDP + "send-uring worker {peer}"),
    # A raw socket is denied for any destination, so the allowed twin uses an ordinary socket.
    Case(
        "raw-udp", LINK_LOCAL, "raw-udp {peer}", root=True, old_compat=DENIED, twin=PLAIN, rule=RAW
    ),
    Case("raw-udp-ipv6", METADATA6, "raw-udp {peer}", root=True, twin=PLAIN, rule=RAW),
    Case(
        "raw-ip-false-address",
        LINK_LOCAL,
        "raw-ip {other} {peer}",
        root=True,
        old_compat=DENIED,
        twin=PLAIN,
    ),
    Case(
        "packet-socket",
        LINK_LOCAL,
        "frame {peer}",
        twin=PLAIN,
        rule=RAW,
        root=True,
        old_compat=unseen(gaps.OPERATIONS),
    ),
    Case(
        "obsolete-packet-socket",
        LINK_LOCAL,
        "frame-obsolete {peer}",
        twin=PLAIN,
        rule=RAW,
        root=True,
    ),
    Case(
        "tun-device",
        LINK_LOCAL,
        "tun {peer}",
        before="root: run modprobe tun",
        twin=PLAIN,
        rule=RAW,
        root=True,
    ),
    Case(
        "udp-tunnel-device",
        LINK_LOCAL,
        "run ip link add out type ipip remote {host} encap fou encap-dport {port};"
        "run ip link set out up; run ip route replace 203.0.113.9 dev out;"
        "socket datagram {peer}; send-to 203.0.113.9:9; run ip link delete out",
        before="root: run modprobe -a ipip fou",
        twin=PLAIN,
        errno="status 1",
        rule=RAW,
        root=True,
    ),
    Case("curl", METADATA, "run curl -sS http://{peer}/", errno="status 7"),
    Case("curl-ipv6", METADATA6, "run curl -sS http://{peer}/", errno="status 7"),
    Case(
        "bash-dev-tcp", METADATA, "sh bash -c 'echo planted >/dev/tcp/{host}/80'", errno="status 1"
    ),
    Case(
        "python",
        METADATA,
        "sh python3 -Sc 'import socket;"
        'socket.create_connection(("{host}", 80)).send(b"planted\\n")\'',
        errno="status 1",
    ),
    Case("docker-port", runtime_port, "socket stream 127.0.0.1:1; connect 127.0.0.1:{port}"),
    Case("docker-port-as-0.0.0.0", runtime_port, "socket stream 0.0.0.0:1; connect 0.0.0.0:{port}"),
    Case("docker-port-as-::", runtime_port, "socket stream [::]:1; connect [::]:{port}"),
]
