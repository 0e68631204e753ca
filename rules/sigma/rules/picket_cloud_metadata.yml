title: Agent Session Reached for a Cloud Metadata Service
id: aa6ed4c1-edba-46d0-a0d1-50bfa6a0a58b
status: experimental
description: >-
  A process in a watched session connected to an instance metadata service, which hands out cloud
  credentials.
date: 2026-12-25
tags:
  - attack.credential-access
  - attack.t1552.005
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule: net.metadata
  condition: selection
falsepositives:
  - A cloud SDK that looks for credentials unasked
level: high
