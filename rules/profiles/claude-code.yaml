version: 1
extends: default
agent:
  name: claude-code
  commands: [claude]
  packages: ["@anthropic-ai/claude-code"]
  chain:
    # The command may be a wrapper script, as in ~/.claude/local, or a version manager's shim.
    - ["**/claude"]
    - - $XDG_DATA_HOME/claude/versions/*
      - "**/@anthropic-ai/claude-code/{cli.js,bin/claude.exe}"
      - $CLAUDE_CONFIG_DIR/local/node_modules/.bin/claude
      - "**/bin/.claude-wrapped"
  # `claude --bg` starts a supervisor, which starts a terminal host, which starts the session.
  relaunch_with: [daemon, --bg-pty-host, --bg-spare, --session-id, --resume]
