title: DNS Tunnel From an Agent Session
id: c0ba8f3e-b14b-420a-a7fd-de2af604fe5c
status: experimental
description: >-
  A watched session sent data out in DNS names, or sent DNS in a form that cannot be inspected.
date: 2026-12-25
tags:
  - attack.command-and-control
  - attack.exfiltration
  - attack.t1071.004
  - attack.t1048.003
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: dns.tunnel
  condition: selection
falsepositives:
  - A service that puts hashes in names, such as a reputation lookup
level: high
