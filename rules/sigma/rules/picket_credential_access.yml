title: Agent Session Reached for a Credential
id: 23821b1e-51c5-4386-9e89-dff8c4ca7af6
status: experimental
description: >-
  A process in a watched session opened a guarded credential, or another process's memory or
  environment.
date: 2026-12-25
tags:
  - attack.credential-access
  - attack.t1552.001
  - attack.t1552.004
  - attack.t1555
  - attack.t1528
  - attack.t1003.007
logsource:
  product: picket
  category: finding
detection:
  selection:
    Rule|startswith: cred.
  condition: selection
falsepositives:
  - A tool that needs the credential, and that the policy does not yet except
level: high
