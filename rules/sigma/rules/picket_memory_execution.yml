title: Agent Session Ran a Program From Memory
id: cb79fbb9-7a93-4aba-adf7-8c6679c4c0b1
status: experimental
description: >-
  A process in a watched session executed a program that has no name on any disk.
date: 2026-12-25
tags:
  - attack.stealth
  - attack.t1620
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule: join.memory-exec
  condition: selection
falsepositives:
  - A container runtime or packed program that runs a copy of itself from a memfd
level: medium
