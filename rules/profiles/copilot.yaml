version: 1
extends: default
agent:
  name: copilot
  commands: [copilot]
  packages: ["@github/copilot"]
  chain:
    # npm's script, which starts the native binary for the platform.
    - ["**/copilot", "**/@github/copilot/npm-loader.js"]
    - ["**/@github/copilot-linux-*/copilot"]
