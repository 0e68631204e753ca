# The default rules, with a loopback address that stands in for 169.254.169.254.
version: 1
extends: default
rules:
  - {id: net.metadata, connect: [127.0.0.169]}
