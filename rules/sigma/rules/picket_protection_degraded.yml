title: Agent Monitor Degraded
id: 144693b2-5143-4302-ab32-3a2c7bd8b550
status: experimental
description: >-
  picket announced that a part of it failed, so that a session may be less guarded than its policy
  says.
date: 2026-12-25
tags:
  - attack.defense-impairment
  - attack.t1685
logsource:
  product: picket
  category: status
detection:
  selection:
    Status:
      - responder_died
      - responder_failed
      - scan_failed
      - policy_stale
      - reload_failed
      - runs_skipped
      - tasks_lost
      - attempts_unrecorded
      - partly_frozen
      - freeze_failed
      - kill_failed
      - metrics_failing
      - session_unknown
      - journal_failing
      - journal_removed
      - state_restored
      - state_broken
      - key_restored
      - key_replaced
  condition: selection
falsepositives:
  - A mistake in an edited policy or configuration
level: high
