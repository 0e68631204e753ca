version: 1
extends: default
agent:
  name: aider
  commands: [aider]
  packages: [aider-chat]
  chain:
    # pyenv reaches a console script through three scripts of its own.
    - [$PYENV_ROOT/shims/aider]
    - ["$PYENV_ROOT/{bin,libexec}/pyenv"]
    - [$PYENV_ROOT/libexec/pyenv-exec]
    - ["**/bin/aider"]
