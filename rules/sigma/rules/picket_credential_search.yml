title: Agent Session Searched for Credentials
id: 703e5dfd-ea51-4f5b-82fa-0c08cea5ae6e
status: experimental
description: >-
  One session tried several kinds of credential within a minute, as a stealer does.
date: 2026-12-25
tags:
  - attack.credential-access
  - attack.discovery
  - attack.t1552.001
  - attack.t1083
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule: join.credential-search
  condition: selection
falsepositives:
  - A backup or a recursive search of the home folder
level: critical
