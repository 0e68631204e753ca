version: 1
extends: [none, base.yaml]
agent: {name: a, commands: [a], chain: [["**/a"], [/b/*]], relaunch: true}
rules:
  - &first
    id: team.keys
    file: ["~/deploy/**", "**/*.{a,b}", $KUBECONFIG, '/a\[b']
    access: [read, exec]
    except: {programs: [/usr/bin/t], roles: [agent], paths: ["~/deploy/README"], agents: [a]}
    quiet_for: /bin/sh
    attack: T1552.001
  - {<<: *first, id: other, action: alert, severity: low}
