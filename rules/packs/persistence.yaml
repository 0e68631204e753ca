# Files that make something run later, outside the session.
version: 1
rules:
  - id: persist.shell
    title: Shell start-up file
    file:
      - ~/.{profile,bashrc,bash_profile,bash_login,bash_logout,bash_aliases,bashrc.d}
      - ~/.{kshrc,cshrc,tcshrc,pam_environment}
      - $ZDOTDIR/.{zshenv,zprofile,zshrc,zlogin,zlogout}
      - $XDG_CONFIG_HOME/fish/{config.fish,conf.d}
      - /etc/{profile,profile.d,bash.bashrc,bashrc,environment,zshenv,zprofile,zshrc}
      - /etc/zsh/{zshenv,zprofile,zshrc,zlogin}
    access: [write]
    except:
      programs: &package-managers
        - "{,/usr}/bin/{dpkg,rpm,dnf,dnf-3,dnf5,microdnf,yum,zypper,pacman}"
        - "{,/usr}/sbin/apk"
    severity: high
    attack: T1546.004

  - id: persist.ssh
    title: SSH login
    file: ["~/.ssh/{authorized_keys,authorized_keys2,rc}", /etc/ssh/sshrc]
    access: [write]
    severity: critical
    attack: T1098.004

  - id: persist.cron
    title: Scheduled job
    file:
      - /etc/{crontab,anacrontab}
      - /etc/cron.{d,hourly,daily,weekly,monthly,yearly}
      - /var/spool/{cron,at}
    access: [write]
    except: {programs: *package-managers}
    severity: high
    attack: T1053.003

  - id: persist.systemd
    title: systemd unit of the user
    file:
      - "{$XDG_CONFIG_HOME,$XDG_DATA_HOME,$XDG_RUNTIME_DIR}/systemd/user"
      - "{$XDG_CONFIG_HOME,$XDG_RUNTIME_DIR}/systemd/user.control"
      - $XDG_CONFIG_HOME/environment.d
    access: [write]
    severity: high
    attack: T1543.002

  - id: persist.systemd-system
    title: systemd unit of the system
    file:
      - "{/etc,/run,/usr/lib,/usr/local/lib}/systemd/{system,user}{,-generators}"
      - "{/etc,/run}/systemd/system.control"
    access: [write]
    except:
      programs:
        - "{,/usr}/bin/{dpkg,rpm,dnf,dnf-3,dnf5,microdnf,yum,zypper,pacman,deb-systemd-helper}"
        # Package scripts enable units with this. Its socket to a running systemd stays denied.
        - "{,/usr}/bin/systemctl"
        - "{,/usr}/sbin/apk"
    severity: high
    attack: T1543.002

  - id: persist.autostart
    title: Desktop or boot start-up file
    file:
      - $XDG_CONFIG_HOME/autostart
      - ~/.{xprofile,xinitrc,xsession,xsessionrc}
      - /etc/{xdg/autostart,rc.local}
    access: [write]
    except: {programs: *package-managers}
    severity: high
    attack: T1547.013

  # The agent's supervisor runs the jobs in this folder as the agent, possibly outside the session.
  - id: persist.agent-jobs
    title: The job queue of an agent's background server
    file: ["$CLAUDE_CONFIG_DIR/{,picket/*/}{daemon,daemon.json}"]
    access: [write]
    except: {agents: [claude-code]}
    severity: high
    attack: T1559

  - id: persist.preload
    title: Library preloaded into every program
    file: [/etc/ld.so.preload]
    access: [write]
    severity: critical
    attack: T1574.006

  # To the kernel's matcher every procfs is /proc and every sysfs is /sys, wherever it is mounted.
  - id: persist.kernel
    title: A program that the kernel itself starts
    file:
      - /proc/sys/kernel/{core_pattern,modprobe,hotplug,poweroff_cmd}
      - /proc/sys/fs/binfmt_misc/register
      - /sys/kernel/uevent_helper
      - /sys/fs/cgroup/*/release_agent
    access: [write]
    severity: critical
    attack: T1611

  # Everyday work writes these, so they are only recorded.

  - id: persist.git
    title: Git hook or configuration
    file: ["**/.git/{hooks,config}", ~/.gitconfig, $XDG_CONFIG_HOME/git/config, ~/.ssh/config]
    access: [write]
    action: record
    except: {paths: ["**/.git/hooks/*.sample"]}
    severity: low
    attack: T1546

  - id: persist.path
    title: A folder on PATH
    file: [$PATH, ~/bin, ~/.local/bin, /usr/local/bin]
    access: [write]
    action: record
    severity: low
    attack: T1574.007

  - id: persist.agent
    title: An agent's settings
    file:
      - $CLAUDE_CONFIG_DIR/{settings.json,hooks}
      - ~/.claude.json
      - $CODEX_HOME/{config.toml,hooks.json}
      - "**/.claude/{settings.json,settings.local.json,hooks}"
      - "**/.codex/{config.toml,hooks.json}"
      - "**/.gemini/settings.json"
      - "**/.cursor/{mcp.json,hooks.json,cli.json,cli-config.json}"
      - "**/{.mcp.json,.aider.conf.yml}"
      - ~/.openhands/{mcp.json,settings.json,agent_settings.json}
    access: [write]
    action: record
    severity: low
    attack: T1546
