title: Mass Deletion by an Agent Session
id: 4f32334d-083e-43b9-9164-eda537456773
status: experimental
description: >-
  A watched session deleted many files outside its workspace within a minute. picket records this
  and does not deny it.
date: 2026-12-25
tags:
  - attack.impact
  - attack.t1485
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule: join.mass-deletion
  condition: selection
falsepositives:
  - A clean-up that the user asked for
level: high
