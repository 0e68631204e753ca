title: Agent Session Reached for an Unlisted Destination
id: c11e134e-6939-4514-9c3f-57d7fca38075
status: experimental
description: >-
  A watched session looked up a name, or connected to a destination, that its policy does not allow.
date: 2026-12-25
tags:
  - attack.exfiltration
  - attack.command-and-control
  - attack.t1048
  - attack.t1071.004
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule:
      - dns.name
      - net.egress
  condition: selection
falsepositives:
  - An allow list that lacks a mirror or a content delivery network
level: medium
