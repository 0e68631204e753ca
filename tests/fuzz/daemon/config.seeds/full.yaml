engine: lsm
policy: team.yaml
ring_size: 64KiB
heartbeat: 2m
metrics: 127.0.0.1:9477
journal: {max_size: 2GB, max_age: 90d, segment_size: 1M, checkpoint: 5s, group: adm}
sinks:
- {file: a, rotate_size: 1MiB, keep: 2, compress: true, severity: high, classes: [finding, 1007]}
- {name: b, kafka: [a, b], topic: t, properties: {acks: all}, secret_files: {sasl.password: p}}
