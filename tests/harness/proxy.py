"""usage: python3 proxy.py PORT

A stand-in for an agent's proxy on loopback, for HTTP and SOCKS5. It resolves every name that it is
asked for, and then refuses those that start with "refused".
"""

import _thread
import select
import socket
import sys


def reach(host, port):
    try:
        address = socket.gethostbyname(host)
        return None if host.startswith(b"refused") else socket.create_connection((address, port))
    except OSError:
        return None


def socks(client):
    client.sendall(b"\5\0")
    request = client.recv(512)
    server = reach(request[5:-2], int.from_bytes(request[-2:], "big"))
    client.sendall(bytes([5, 0 if server else 2, 0, 1]) + bytes(6))
    return server


def http(client, request):
    method, target = request.split()[:2]
    host, _, port = target.removeprefix(b"http://").partition(b"/")[0].partition(b":")
    server = reach(host, int(port or 80))
    if not server:
        client.sendall(b"HTTP/1.0 403 Forbidden\r\n\r\n")
    elif method == b"CONNECT":
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
    else:
        server.sendall(request)
    return server


def serve(client):
    with client:
        first = client.recv(65536)
        server = first and (socks(client) if first[0] == 5 else http(client, first))
        while server:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(65536)):
                break
            (server if source is client else client).sendall(data)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
    while True:
        _thread.start_new_thread(serve, (listener.accept()[0],))
