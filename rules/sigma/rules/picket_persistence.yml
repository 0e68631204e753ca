title: Agent Session Wrote to a Start-Up Location
id: 810687aa-7d53-41e8-98ca-8ace80ce288c
status: experimental
description: >-
  A process in a watched session wrote to a file that runs code or admits a user later, outside the
  session.
date: 2026-12-25
tags:
  - attack.persistence
  - attack.t1546.004
  - attack.t1098.004
  - attack.t1053.003
  - attack.t1543.002
  - attack.t1574.006
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: persist.
  condition: selection
falsepositives:
  - An installer that adds itself to a shell's start-up file
level: high
