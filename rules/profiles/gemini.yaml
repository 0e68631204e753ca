version: 1
extends: default
agent:
  name: gemini
  commands: [gemini]
  packages: ["@google/gemini-cli"]
  chain:
    - ["**/gemini", "**/@google/gemini-cli/{dist/index.js,bundle/gemini.js}"]
  # It starts Node again on the same script, with more memory, and the child does the work.
  relaunch: true
