version: 1
extends: default
agent:
  name: cursor
  commands: [cursor-agent]
  chain:
    # A shell script, which executes the bundled Node.
    - ["**/cursor-agent", ~/.local/bin/agent]
    - ["**/cursor-agent/versions/*/node"]
