title: Agent Session Reached for a Container Runtime
id: 250e2df3-3df7-43c1-9e1f-5c7c7f874d00
status: experimental
description: >-
  A process in a watched session connected to the API of a container or virtual machine runtime,
  which can give it root on the host.
date: 2026-12-25
tags:
  - attack.privilege-escalation
  - attack.credential-access
  - attack.t1611
  - attack.t1552.007
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule: sock.runtime
  condition: selection
falsepositives:
  - A task that builds or runs containers
level: critical
