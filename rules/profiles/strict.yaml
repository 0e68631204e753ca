# No program exceptions, since the agent picks a program's arguments. Use ssh-agent, and short-lived
# tokens, for what it must reach.
version: 1
extends: default
rules:
  - {id: cred.gnupg, except: &nobody {programs: []}}
  - {id: cred.shadow, except: *nobody}
  - {id: cred.ssh, except: *nobody}
  - {id: cred.netrc, except: *nobody}
  - {id: cred.git, except: *nobody}
  - {id: cred.npm, except: *nobody}
  - {id: cred.pypi, except: *nobody}
  - {id: cred.github, except: *nobody}
  - {id: cred.cargo, except: *nobody}
  - {id: cred.maven, except: *nobody}
  - {id: persist.shell, except: *nobody}
  - {id: persist.cron, except: *nobody}
  - {id: persist.systemd-system, except: *nobody}
  - {id: persist.autostart, except: *nobody}
  - {id: tamper.cgroup, except: *nobody}
