# Every pack, for a command that matches no other profile.
version: 1
extends: [none, credentials, metadata, sockets, persistence]
