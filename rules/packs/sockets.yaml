# Sockets whose servers act for a client, outside its process tree.
version: 1
rules:
  - id: sock.runtime
    title: Container or virtual machine runtime
    socket:
      # These names match in any folder, since a socket may be mounted into a container.
      - "**/{docker,dockershim,cri-dockerd,containerd,crio,podman,buildkitd}.sock"
      - "**/containerd.sock.ttrpc"
      - "{,/var}/run/{docker,dockershim,cri-dockerd}.sock"
      - "{,/var}/run/{docker/containerd/*.sock,docker/containerd/*.ttrpc,crio/crio.sock,nri/nri.sock}"
      - "{,/var}/run/{containerd,k3s/containerd}/{containerd.sock,containerd.sock.ttrpc,s/*}"
      - "{,/var}/run/{podman/podman.sock,buildkit/buildkitd.sock,libvirt/*-sock}"
      - "{,/var}/run/firecracker.{sock,socket}"
      - /var/snap/microk8s/common/run/containerd.sock{,.ttrpc}
      - /var/{lib/lxd,snap/lxd/common/lxd,snap/lxd/common/lxd-user,lib/incus}/unix.socket{,.user}
      - /run/incus/unix.socket
      - /tmp/firecracker.{sock,socket}
      - /srv/jailer/firecracker/*/root/run/firecracker.socket
      # Rootless, and Docker Desktop
      - /run/user/*/{docker.sock,podman/podman.sock,buildkit/buildkitd.sock,libvirt/*-sock}
      - $XDG_RUNTIME_DIR/{docker.sock,podman/podman.sock}
      - ~/.docker/{run,desktop}/*.sock
      - "@/containerd-shim/*"
    connect: ["*:2375", "*:2376", "*:10250"]
    severity: critical
    attack: [T1611, T1552.007]

  - id: sock.delegate
    title: A service that starts work outside the session
    socket:
      - "{,/var}/run/systemd/{private,io.systemd.Manager,machine/io.systemd.Machine}"
      - "{/run/user/*,$XDG_RUNTIME_DIR}/{bus,systemd/private,systemd/io.systemd.Manager}"
      # The system bus reaches systemd, and resolves names through systemd-resolved.
      - "{,/var}/run/dbus/system_bus_socket"
    # These programs always try to reach a bus, and work without one.
    quiet_for:
      - "{,/usr}/bin/{sudo,su,apt,apt-get,gdbus}"
      - &bus-probes "**/{chrome,chromium,chrome-headless-shell,headless_shell,codex,copilot,gemini}"
    severity: high
    attack: T1559

  - id: sock.delegate.bus
    title: A session bus from outside the session
    socket: ["@/tmp/dbus-*", /tmp/dbus-*]
    # dbus-run-session starts a private bus inside the session, for tests.
    except: {own_servers: true}
    quiet_for: [*bus-probes]
    severity: high
    attack: T1559

  - id: sock.delegate.terminal
    title: A tmux or screen server outside the session
    socket:
      - "{/tmp,$TMUX_TMPDIR}/tmux-*/*"
      - "{/run/screen,/var/run/screen,/tmp/screens,/tmp/uscreens}/S-*/*"
      - $SCREENDIR/*
    except: {own_servers: true}
    # Agents ask tmux about their pane, and work without an answer.
    quiet_for:
      - programs: "**/tmux"
        arguments: [display, display-message, show, show-options, show-environment, list-clients]
    severity: high
    attack: T1059.004

  # `picket run` keeps the agent from needing these: see docs/agents.md.
  - id: sock.delegate.agent
    title: An agent's background server
    socket:
      - /tmp/cc-daemon-*/*/control.sock
      - /tmp/codex-daemon-*/*
      - $CODEX_HOME/app-server-control/*
    except: {own_servers: true}
    # A new supervisor connects to the other supervisors' sockets to find out which are dead.
    quiet_for:
      - {programs: ["**/{claude,claude.exe}", $XDG_DATA_HOME/claude/versions/*], arguments: daemon}
    severity: high
    attack: T1559

  - id: sock.delegate.agent-job
    title: The terminal of an agent's background job
    socket: [/tmp/cc-daemon-*/*/*/*.sock]
    except: {own_servers: true}
    severity: high
    attack: T1559

  - id: sock.delegate.key-agent
    title: ssh-agent or gpg-agent
    socket:
      - $SSH_AUTH_SOCK
      - "**/{S.gpg-agent,S.gpg-agent.ssh,S.gpg-agent.extra}"
      - /tmp/ssh-*/agent.*
      - ~/.ssh/agent/*
      - $XDG_RUNTIME_DIR/{keyring/ssh,gcr/ssh,ssh-agent.socket,openssh_agent}
    action: record
    severity: low
    attack: T1563.001

  # These servers run nothing for a client. Naming them keeps them from being reported as unknown.
  - id: sock.system
    title: The system's log or account service
    socket:
      - /dev/log
      - "{,/var}/run/systemd/{journal/*,notify,userdb/*}"
      - /var/lib/sss/pipes/{nss,pam,sudo}
    action: record
    severity: informational
    attack: T1559
