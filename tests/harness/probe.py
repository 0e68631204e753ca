"""Talking to tests/programs/probe."""

import os
import re
import select
from dataclasses import dataclass

from .waiting import LIMIT

ANSWER = re.compile(rb"\n= (\d+) (.+)\n\Z")
MARK = b"planted\n"


@dataclass
class Answer:
    done: int  # steps
    result: str  # "ok", an errno's name, "status N" or "signal N"
    output: str


class Probe:
    """A probe that reads its lines from `process`'s input."""

    def __init__(self, process):
        self.process = process

    def ask(self, steps, meanwhile=None):
        """Calls `meanwhile` again and again until the answer comes."""
        os.write(self.process.stdin.fileno(), os.fsencode(steps) + b"\n")
        text, turns = b"", LIMIT * 10
        while not (match := ANSWER.search(text)):
            if select.select([self.process.stdout], [], [], 0.1)[0]:
                more = os.read(self.process.stdout.fileno(), 65536)
                assert more, f"the probe ended after {text}: {self.process.stderr.read()}"
                text += more
                continue
            assert (turns := turns - 1), f"no answer to {steps}: {text}"
            if meanwhile:
                meanwhile()
        assert b"probe: no step" not in text, text
        return Answer(int(match[1]), match[2].decode(), os.fsdecode(text[: match.start()]))

    def do(self, steps, **options):
        """Gives the output of steps that must succeed."""
        answer = self.ask(steps, **options)
        assert answer.result == "ok", f"{steps}: {answer}"
        return answer.output
