title: Agent Session Reached a Limit of Its Monitor
id: c554083c-6177-4c17-ad01-7ca1cfe86d0f
status: experimental
description: >-
  A watched session used up its tasks, or a bound in the kernel. This may be a fork bomb, or an
  attempt to get past a rule.
date: 2026-12-25
tags:
  - attack.impact
  - attack.t1499
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: limit.
  condition: selection
falsepositives:
  - A very large parallel build
level: medium
