# Settings of the DaemonSet's `picket daemon`. Change `pods` in both watches: NAMESPACE/NAME patterns.

# A container's first user is often root, whom only this engine holds.
engine: lsm
host_root: /host

watches:
  # A kubelet with the systemd cgroup driver.
  - cgroup: /kubepods.slice
    children: ["*-pod*.slice/*.scope", "*.slice/*-pod*.slice/*.scope"]
    pods: ["agents/*"]
    # Anything else would also hold every pod that starts meanwhile, picket's next one among them.
    while_down: ignore

  # One with the cgroupfs driver.
  - cgroup: /kubepods
    children: ["pod*/*", "burstable/pod*/*", "besteffort/pod*/*"]
    pods: ["agents/*"]
    while_down: ignore

sinks:
  - name: log
    file: /var/log/picket/events.jsonl
    rotate_size: 128MiB
    keep: 5
