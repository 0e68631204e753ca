version: 1
extends: default
agent:
  name: cursor
  commands: [cursor-agent]
  chain:
    # A shell script, which becomes the Node that came with it.
    - ["**/cursor-agent", ~/.local/bin/agent]
    - ["**/cursor-agent/versions/*/node"]
