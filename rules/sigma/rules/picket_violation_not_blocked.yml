title: Forbidden Act in an Agent Session Went Through
id: d5724add-74c3-461e-96ac-395e44abdb28
status: experimental
description: >-
  A rule forbids what a process did, and it was not stopped: the session is in audit mode, or the
  compat engine cannot hold that rule. Treat a credential as exposed.
date: 2026-12-25
tags:
  - attack.credential-access
  - attack.persistence
  - attack.t1552.001
  - attack.t1546.004
logsource:
  product: picket
  category: finding
detection:
  selection:
    Outcome: would-deny
    Severity|gte: 4
  condition: selection
falsepositives:
  - A policy on trial in audit mode
level: high
