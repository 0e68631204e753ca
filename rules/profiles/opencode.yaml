version: 1
extends: default
agent:
  name: opencode
  commands: [opencode]
  packages: [opencode-ai]
  chain:
    # npm's script, which starts the native binary for the platform.
    - ["**/opencode"]
    - ["**/node_modules/opencode-linux-*/bin/opencode", "**/opencode-ai/bin/{.opencode,opencode.exe}"]
