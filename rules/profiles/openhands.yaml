version: 1
extends: default
agent:
  name: openhands
  commands: [openhands]
  chain:
    # pyenv reaches a console script through three scripts of its own.
    - [$PYENV_ROOT/shims/openhands]
    - ["$PYENV_ROOT/{bin,libexec}/pyenv"]
    - [$PYENV_ROOT/libexec/pyenv-exec]
    - ["**/bin/openhands"]
  # The single-file build unpacks itself, and does its work in a second run of the same binary.
  relaunch: true
