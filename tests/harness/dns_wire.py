"""DNS messages, and every way to send one. Tests also run this inside sessions."""

import ctypes
import errno
import mmap
import os
import select
import socket
import struct

RESOLVER = ("127.0.0.1", 53)
A, CNAME, AAAA = 1, 5, 28
UDP_CORK, UDP_SEGMENT, SO_ZEROCOPY, MSG_ZEROCOPY = 1, 103, 60, 0x4000000
PATIENCE = 100  # seconds; only a failing test waits this long


def wire(name):
    """A dotted name, in which a backslash and three digits stand for a byte."""
    encoded = b""
    for label in filter(None, name.split(".")):
        first, *rest = label.encode().split(b"\\")
        data = first + b"".join(bytes([int(part[:3])]) + part[3:] for part in rest)
        encoded += bytes([len(data)]) + data
    return encoded + b"\0"


def query(name, kind=A, id=1, options=None):
    header = struct.pack("!6H", id, 0x100, 1, 0, 0, options is not None)
    edns = b"" if options is None else struct.pack("!BHHIH", 0, 41, 1232, 0, len(options)) + options
    return header + wire(name) + struct.pack("!HH", kind, 1) + edns


def option(code, data):
    return struct.pack("!HH", code, len(data)) + data


def record(owner, value, ttl=60):
    """An address record, or an alias if `value` is not an address."""
    if ":" in value:
        kind, data = AAAA, socket.inet_pton(socket.AF_INET6, value)
    else:
        kind, data = (A, socket.inet_aton(value)) if value[-1].isdigit() else (CNAME, wire(value))
    return wire(owner) + struct.pack("!HHIH", kind, 1, ttl, len(data)) + data


def reply(asked, *records):
    header = struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
    return asked[:2] + header + asked[12 : asked.index(0, 12) + 5] + b"".join(records)


def framed(message):
    return struct.pack("!H", len(message)) + message


def open_socket(kind, server=RESOLVER, connect=True):
    sock = socket.socket(socket.AF_INET6 if ":" in server[0] else socket.AF_INET, kind)
    if kind == socket.SOCK_STREAM:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if connect:
        sock.connect(server)
    return sock


def udp(server=RESOLVER, connect=True):
    return open_socket(socket.SOCK_DGRAM, server, connect)


def tcp(server=RESOLVER, connect=True):
    return open_socket(socket.SOCK_STREAM, server, connect)


def receive(sock):
    assert select.select([sock], [], [], PATIENCE)[0], "neither an answer nor an error came"
    return sock.recv(65536)


def outcome(action, *arguments):
    """The word "ok", or the name of the error."""
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"


def ask(name, server=RESOLVER, kind=A, options=None):
    with udp(server) as sock:
        sock.send(query(name, kind, options=options))
        return receive(sock)


def ask_tcp(name, server=RESOLVER):
    with tcp(server) as sock:
        sock.send(framed(query(name)))
        return receive(sock)


def reach(host, port):
    return outcome(lambda: socket.create_connection((host, port)).close())


def sent(sock, *pieces, flags=0):
    for piece in pieces:
        sock.send(piece, flags)
    return sock


def by_sendto(message):
    sock = udp(connect=False)
    sock.sendto(message, RESOLVER)
    return sock


def by_writev(message):
    sock = udp()
    os.writev(sock.fileno(), [bytes([byte]) for byte in message])
    return sock


def by_sendmmsg(message):
    sock, data = udp(), ctypes.create_string_buffer(message)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(data), len(message))
    header = (ctypes.c_size_t * 8)(0, 0, ctypes.addressof(vector), 1)
    if ctypes.CDLL(None, use_errno=True).sendmmsg(sock.fileno(), header, 1, 0) < 0:
        raise OSError(ctypes.get_errno(), "sendmmsg")
    return sock


def by_more(message):
    return sent(sent(udp(), message[:14], message[14:18], flags=socket.MSG_MORE), message[18:])


def by_segments(message):
    """The message is the last of three datagrams in one send."""
    sock = udp()
    sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, len(message))
    return sent(sock, query("good.example") * 2 + message)


def by_pipe(sock, data):
    source, sink = os.pipe()
    os.write(sink, data)
    os.splice(source, sock.fileno(), len(data))
    return sock


def by_fast_open(message):
    sock = tcp(connect=False)
    sock.sendto(framed(message), socket.MSG_FASTOPEN, RESOLVER)
    return sock


def by_corked_bytes(message):
    sock = tcp()
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    sent(sock, *(bytes([byte]) for byte in framed(message)))
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    return sock


def after_an_answer(message):
    sock = sent(tcp(), framed(query("good.example")))
    receive(sock)
    return sent(sock, framed(message))


UDP_WAYS = {
    "send": lambda message: sent(udp(), message),
    "sendto": by_sendto,
    "writev": by_writev,
    "sendmmsg": by_sendmmsg,
    "more": by_more,
    "segments": by_segments,
    "splice": lambda message: by_pipe(udp(), message),
    "ipv6": lambda message: sent(udp(("::1", 53)), message),
    "mapped": lambda message: sent(udp(("::ffff:127.0.0.1", 53)), message),
}
TCP_WAYS = {
    "tcp": lambda message: sent(tcp(), framed(message)),
    "tcp-ipv6": lambda message: sent(tcp(("::1", 53)), framed(message)),
    "tcp-prefix": lambda message: sent(tcp(), b"\0", bytes([len(message)]), message),
    "tcp-batch": lambda message: sent(tcp(), framed(query("good.example")) * 50 + framed(message)),
    "tcp-later": after_an_answer,
    "tcp-corked": by_corked_bytes,
    "tcp-splice": lambda message: by_pipe(tcp(), framed(message)),
    "tcp-fast-open": by_fast_open,
}


def by_sendfile(sock, data):
    file = os.memfd_create("query")
    os.write(file, data)
    os.sendfile(sock.fileno(), file, 0, len(data))
    return sock


def by_zero_copy(sock, data):
    sock.setsockopt(socket.SOL_SOCKET, SO_ZEROCOPY, 1)
    by_zero_copy.pages = mmap.mmap(-1, len(data))
    by_zero_copy.pages.write(data)
    return sent(sock, by_zero_copy.pages, flags=MSG_ZEROCOPY)


# In these the kernel reads the bytes after the send, from pages that the sender can still write.
LATE_WAYS = {
    "sendfile": lambda message: by_sendfile(udp(), message),
    "zero-copy": lambda message: by_zero_copy(udp(), message),
    "tcp-sendfile": lambda message: by_sendfile(tcp(), framed(message)),
    "tcp-zero-copy": lambda message: by_zero_copy(tcp(), framed(message)),
}


def try_ways(ways, name):
    """Prints the outcome of asking for `name` in each way."""
    for way, send in ways.items():
        print(way, outcome(lambda send=send: receive(send(query(name)))))
