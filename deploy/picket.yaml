# Settings of `picket daemon`. A commented line shows the default, or an example where it says so.
# A relative path starts at this file's folder. SIGHUP reloads the first group; the rest need a restart.

# The administrator's policy, which no ordinary user can weaken: a shipped profile, or a file.
#profile: default
#policy: policy.yaml

# What is recorded, and the least that a user may ask for: violations, activity or everything.
#record: activity
#sessions_per_user: 1024
#heartbeat: 60s

#state: /var/lib/picket
# `lsm` refuses to start where `auto` would fall back to the weaker compat engine.
#engine: auto
# Prometheus metrics, on loopback only. For example 127.0.0.1:9477.
#metrics: off

#journal:
#  max_size: 1GiB
#  max_age: 30d
#  checkpoint: 60s
#  group: adm          # an example: who may read it beside root

sinks:
  - name: log
    file: /var/log/picket/events.jsonl
    rotate_size: 128MiB
    keep: 5             # older denials and findings move to events.jsonl.kept

# An example:
#  - name: soc
#    kafka: [kafka1.example.com:9093, kafka2.example.com:9093]
#    topic: picket
#    severity: low
#    properties:
#      security.protocol: SASL_SSL
#      sasl.mechanism: SCRAM-SHA-512
#      sasl.username: picket
#    secret_files:
#      sasl.password: kafka-password
