# Codex starts commands through its own binary, as a sandbox helper. That is not a later step, so
# the helper is a tool.
version: 1
extends: default
agent:
  name: codex
  commands: [codex, codex.js, codex-x86_64-unknown-linux-musl, codex-aarch64-unknown-linux-musl]
  packages: ["@openai/codex"]
  chain:
    # npm's script, which starts the native binary in its package.
    - ["**/codex", "**/bin/codex.js"]
    - - "**/vendor/*/{codex,bin}/codex"
      - "**/codex-{x86_64,aarch64}-unknown-linux-{musl,gnu}"
