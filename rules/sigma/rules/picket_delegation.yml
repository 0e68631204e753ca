title: Agent Session Asked an Outside Service to Act
id: 8ef2f4c6-4157-492f-b6e8-3ac000899455
status: experimental
description: >-
  A process in a watched session connected to a service that starts work outside the session, such
  as systemd or a tmux server.
date: 2026-12-25
tags:
  - attack.execution
  - attack.t1559
  - attack.t1059.004
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: sock.delegate
  condition: selection
falsepositives:
  - Desktop notifications and keyrings, which use the session bus
level: high
