"""A tmux server of a test user, outside picket, for programs with a full-screen interface."""

import itertools
import shlex

from harness import LIMIT, wait_for
from harness.users import words

_numbers = itertools.count(1)


class Terminal:
    def __init__(self, user, command, env, cwd):
        self.user = user
        self.name = f"terminal-{next(_numbers)}"
        line = f"{shlex.join(words(command))}; echo ended with $?; exec sleep infinity"
        # The server passes on the environment of the client that starts it.
        start = ["new-session", "-d", "-x", "160", "-y", "100", "-c", cwd, "sh", "-c", line]
        self._tmux(*start, env=env)

    def _tmux(self, *arguments, **options):
        return self.user.run(["tmux", "-L", self.name, *arguments], check=True, **options).stdout

    @property
    def screen(self):
        text = self._tmux("capture-pane", "-p", "-J", "-S", "-")
        return "\n".join(filter(None, map(str.rstrip, text.splitlines())))

    def wait_for(self, text, limit=LIMIT):
        """
        Returns the screen. Spaces and line breaks do not count, since programs wrap their text.
        """
        try:
            wanted = "".join(text.split())
            wait_for(lambda: wanted in "".join(self.screen.split()), repr(text), limit)
        except AssertionError as late:
            raise AssertionError(f"{late} on this screen:\n{self.screen.strip()}") from None
        return self.screen

    def press(self, *keys):
        self._tmux("send-keys", *keys)

    def enter(self, text, taken):
        """Presses Enter until `taken()`, since a program may mistake it for part of a paste."""
        self._tmux("send-keys", "-l", text)
        self.wait_for(text)
        wait_for(lambda: taken() or self.press("Enter"), f"{text!r} to be taken")
