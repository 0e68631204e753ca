title: Events of an Agent Session Were Lost
id: f1b799ec-d12d-475a-a162-830a3cc3d89e
status: experimental
description: >-
  picket announced a gap in its record. Denials held, but a flood can hide what else a session did.
date: 2026-12-25
tags:
  - attack.defense-impairment
  - attack.t1685
logsource:
  product: picket
  category: loss
detection:
  selection:
    Reason|exists: true
  condition: selection
falsepositives:
  - A burst of work on a busy host
  - A sink that was down for longer than the journal keeps events
level: medium
