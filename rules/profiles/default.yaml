# Every pack, for a command that no other profile knows.
version: 1
extends: [none, credentials, metadata, sockets, persistence]
