title: Agent Session Connected After Reading a Secret
id: 92aeae46-a93e-44e8-892e-d198be9f5184
status: experimental
description: >-
  A watched session read a secret, and then connected to a destination that it had not used before.
date: 2026-12-25
tags:
  - attack.exfiltration
  - attack.t1048
  - attack.t1041
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule:
      - net.egress.after-exposure
      - join.exposure
  condition: selection
falsepositives:
  - A build that reads a .env file and then fetches a package
level: low
