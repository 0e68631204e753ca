"""Interactive shells on a terminal, for trying completion as a person meets it."""

import os
import re
import select
import subprocess

from .waiting import LIMIT

PROMPT = "ready> "
SHOW = r"""show() { printf '<<'; printf '%s|' "$@"; printf '>>'; }"""
# In both, Ctrl-X a inserts every candidate.
STARTUP = {
    "bash": r"""
        . /usr/share/bash-completion/bash_completion
        bind '"\C-xa": insert-completions'""",
    "zsh": r"""
        fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath)
        autoload -U compinit && compinit -u -D
        bindkey -e
        zle -C every complete-word _generic
        zstyle ':completion:every::::' completer _all_matches _complete
        zstyle ':completion:every:*' insert true
        bindkey '^Xa' every""",
}
EVERY = "\x18a"


class Shell:
    def __init__(self, name, prefix, home):
        """Finds picket and its completion below `prefix`, and works in `home`."""
        (home / f".{name}rc").write_text(f"{STARTUP[name]}\n{SHOW}\nPS1='{PROMPT}'\n")
        environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "XDG_DATA_DIRS": prefix / "share"}
        environment |= {"HOME": home, "TERM": "xterm", "PICKET_STATE": home / "no-state"}
        self.terminal, inner = os.openpty()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", name, "-i"],
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
            cwd=home,
            env=environment,
        )
        os.close(inner)
        self._expect(PROMPT)

    def _expect(self, pattern):
        seen = ""
        while not (found := re.search(pattern, seen, re.DOTALL)):
            assert select.select([self.terminal], [], [], LIMIT)[0], (
                f"the shell stopped at {seen!r}"
            )
            seen += os.read(self.terminal, 65536).decode(errors="replace")
        return found

    def type(self, keys):
        """Gives the words of the line that the keys leave, which is not run."""
        os.write(self.terminal, f"{keys}\x01show \n".encode())
        found = self._expect(f"<<(.*)\\|>>.*{PROMPT}")
        assert not re.search(r"bash: |_\w+:\d+: ", found.string), found.string
        return found[1].split("|")

    def candidates(self, line):
        """All that could replace the line's last word."""
        return set(self.type(line + EVERY)[line.count(" ") :])

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)
