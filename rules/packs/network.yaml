# The rules behind a policy's `dns` and `egress` keys, and rules against bypassing them.
version: 1
rules:
  - id: dns.tunnel
    title: DNS tunnel
    operation: dns-tunnel
    severity: critical
    attack: [T1071.004, T1048.003]

  - id: dns.tunnel.malformed
    title: Data to port 53 that is not a plain query
    operation: dns-malformed
    severity: high
    attack: T1048.003

  - id: dns.tunnel.tls
    title: DNS over TLS or QUIC
    connect: ["*:853"]
    severity: medium
    attack: T1071.004

  - id: dns.name
    title: A name that the policy refuses
    operation: dns-name
    severity: medium
    attack: T1071.004

  # The C library always tries these, and then falls back to DNS. Look-ups of accounts still
  # reach nscd, through a relay in the collector.
  - id: dns.name.resolver
    title: A daemon that resolves names out of sight
    socket:
      - "{,/var}/run/systemd/resolve/io.systemd.Resolve"
      - "{,/var}/run/nscd/socket"
    quiet: true
    severity: informational
    attack: T1071.004

  - id: net.egress
    title: A destination that the policy does not list
    operation: egress
    severity: medium
    attack: T1048

  - id: net.egress.after-exposure
    title: A new destination after a secret was read
    operation: after-exposure
    action: alert
    # A build that reads .env and then fetches a package also matches this rule.
    severity: low
    attack: T1048

egress:
  min_ttl: 60
