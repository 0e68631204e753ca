title: Agent Session Tampered With Its Monitor
id: aea1dc01-2b9c-471d-ad52-a8f781ee6631
status: experimental
description: >-
  A process in a watched session acted on picket's files or processes, or used a kernel interface
  that leads round its rules.
date: 2026-12-25
tags:
  - attack.defense-impairment
  - attack.privilege-escalation
  - attack.t1685
  - attack.t1611
  - attack.t1547.006
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: tamper.
  condition: selection
falsepositives:
  - Work on the kernel, on BPF programs or on container runtimes
level: critical
