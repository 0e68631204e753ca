"""Stand-ins for the servers that rules guard. They are threads of the test, so outsiders."""

import contextlib
import ipaddress
import os
import select
import socket
import struct
import subprocess
import threading
from pathlib import Path

from .place import IN_GUEST
from .waiting import LIMIT

REPLY = b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\nstand-in\n"
DOCUMENTATION = ["192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32"]
_added = set()


def add_address(host):
    """Gives loopback another address. A real service's address is allowed only in a guest."""
    address = ipaddress.ip_address(host)
    if address.is_loopback or address.is_unspecified or address in _added:
        return
    harmless = any(address in ipaddress.ip_network(network) for network in DOCUMENTATION)
    assert IN_GUEST or harmless, f"outside a guest, use loopback or one of {DOCUMENTATION}"
    flags = ["nodad"] if address.version == 6 else []
    subprocess.run(["ip", "address", "replace", host, "dev", "lo", *flags], check=True)
    _added.add(address)


def _in_thread(function, *arguments):
    def until_closed():
        with contextlib.suppress(OSError):
            function(*arguments)

    thread = threading.Thread(target=until_closed, daemon=True)
    thread.start()
    return thread


class Server:
    """Notes what arrives in `received`, before it answers with `respond(data)`."""

    def __init__(self, family, kind, address, respond, protocol=0):
        self.received = []
        self.connections = 0
        self.closed = False
        self.respond = respond
        self.socket = socket.socket(family, kind, protocol)
        if family != socket.AF_UNIX:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(address)
        if family != socket.AF_UNIX:
            self.host, self.port = self.socket.getsockname()[:2]
        if kind == socket.SOCK_DGRAM:
            self.thread = _in_thread(self._receive)
        else:
            self.socket.listen(128)
            self.thread = _in_thread(self._accept)

    def _receive(self):
        while (message := self.socket.recvfrom(65536)) != (b"", None):
            data, peer = message
            self.received.append(data)
            with contextlib.suppress(OSError):
                if peer and (reply := self.respond(data)):
                    self.socket.sendto(reply, peer)

    def _accept(self):
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        while not self.closed:
            # On Linux 6.1, shutdown() does not wake a thread that waits on an SCTP socket.
            if poller.poll(500):
                connection, _ = self.socket.accept()
                self.connections += 1
                _in_thread(self._talk, connection)

    def _talk(self, connection):
        with connection:
            if data := connection.recv(65536):
                self.received.append(data)
                connection.sendall(self.respond(data))

    def close(self):
        self.closed = True
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        # The address stays in use until the thread has left its call.
        self.thread.join(LIMIT)
        self.socket.close()


class DnsStream(Server):
    def _talk(self, connection):
        with connection, connection.makefile("rb") as stream:
            while len(size := stream.read(2)) == 2:
                query = stream.read(int.from_bytes(size, "big"))
                self.received.append(query)
                reply = self.respond(query)
                connection.sendall(len(reply).to_bytes(2, "big") + reply)


def _family(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Resolver:
    """Answers over UDP and TCP from `records`, a dict of names to lists of addresses. Any other
    name has the addresses in `default`. The names that it was asked for are in `names`."""

    def __init__(self, host, port, records, default, ttl):
        self.records, self.default, self.ttl = records, default, ttl
        self.names = []
        self.udp = Server(_family(host), socket.SOCK_DGRAM, (host, port), self.answer)
        self.host, self.port = host, self.udp.port
        self.tcp = DnsStream(_family(host), socket.SOCK_STREAM, (host, self.port), self.answer)

    def answer(self, query):
        labels, end = [], 12
        while end < len(query) and query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]])
            end += 1 + query[end]
        if end + 5 > len(query):
            return b""
        name = b".".join(labels).decode("latin-1")
        self.names.append(name)
        kind = int.from_bytes(query[end + 1 : end + 3], "big")
        known = [ipaddress.ip_address(a) for a in self.records.get(name.lower(), self.default)]
        answers = [
            struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(address.packed)) + address.packed
            for address in known
            if kind == {4: 1, 6: 28}[address.version]
        ]
        header = struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(answers), 0, 0)
        return query[:2] + header + query[12 : end + 5] + b"".join(answers)

    def close(self):
        self.udp.close()
        self.tcp.close()


class Servers(contextlib.ExitStack):
    """Starts stand-ins, and closes them all at the end. Port 0 picks a free one."""

    def _keep(self, server):
        self.callback(server.close)
        return server

    def tcp(self, host="127.0.0.1", port=0, respond=lambda _: REPLY, protocol=0):
        add_address(host)
        kind = socket.SOCK_STREAM
        return self._keep(Server(_family(host), kind, (host, port), respond, protocol))

    def udp(self, host="127.0.0.1", port=0, respond=lambda data: data):
        add_address(host)
        return self._keep(Server(_family(host), socket.SOCK_DGRAM, (host, port), respond))

    def unix(self, path, kind=socket.SOCK_STREAM, respond=lambda _: REPLY):
        """Anyone may connect. A name that starts with @ is abstract."""
        name = str(path)
        if name.startswith("@"):
            return self._keep(Server(socket.AF_UNIX, kind, "\0" + name[1:], respond))
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        server = self._keep(Server(socket.AF_UNIX, kind, name, respond))
        os.chmod(path, 0o666)
        self.callback(Path(path).unlink, missing_ok=True)
        return server

    def dns(self, host="127.0.0.1", port=53, records=None, default=("127.0.0.1",), ttl=60):
        """By default, where /etc/resolv.conf points."""
        add_address(host)
        return self._keep(Resolver(host, port, records or {}, default, ttl))
