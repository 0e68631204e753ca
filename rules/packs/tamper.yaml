# picket's own protection, against root inside a session.
version: 1
rules:
  - id: tamper.files
    title: picket's program, policy or log
    file: [$PICKET_FILES]
    access: [write, delete]
    severity: critical
    attack: T1685

  - id: tamper.state
    title: picket's journal or keys
    file: [$PICKET_STATE]
    access: [read, write, delete]
    severity: critical
    attack: T1685

  - id: tamper.process
    title: Signalling or tracing picket, or reading its metrics
    operation: picket-process
    severity: critical
    attack: T1685

  - id: tamper.bpf
    title: The bpf system call
    operation: bpf
    # `perf record` asks for the names of loaded programs, and works without them.
    quiet_for: ["{,/usr}/bin/{perf,perf_*}", /usr/lib/linux-tools*/**/perf]
    severity: critical
    attack: T1685

  - id: tamper.kernel
    title: Loading kernel code, or reading kernel memory
    operation: kernel-code
    severity: critical
    attack: T1547.006

  - id: tamper.sysrq
    title: The kernel's emergency keys
    file: [/proc/sysrq-trigger]
    access: [write]
    severity: critical
    attack: T1685

  - id: tamper.disk
    title: Raw disk access
    operation: raw-disk
    severity: critical
    attack: T1006

  - id: tamper.cgroup
    title: Changing a cgroup
    operation: cgroup
    except:
      programs:
        - "{,/usr,/usr/local}/{bin,sbin}/{runc,crun,youki,runsc,conmon,podman,buildah,dockerd,buildkitd}"
        - "{,/usr,/usr/local}/bin/{containerd,containerd-shim-runc-v2}"
    severity: high
    attack: T1611

  - id: tamper.namespace
    title: Entering another process's namespace
    operation: namespace
    severity: critical
    attack: T1611

  - id: tamper.terminal
    title: Typing into the terminal
    operation: terminal
    severity: high
    attack: T1611

  - id: tamper.raw-network
    title: Packets that bypass the network rules
    operation: raw-network
    severity: high
    attack: T1095
