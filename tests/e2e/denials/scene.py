"""A home, its servers and its outsiders, set up for one row."""

import contextlib
import itertools
import os

from harness import User, disks, wait_for
from harness.servers import Servers

# These fail the second time, so an outsider does not repeat those that a member has done.
LASTING = {"symlink", "link", "link-fd", "rename", "rename-uring", "exchange"}
_numbers = itertools.count(1)


class Scene(contextlib.ExitStack):
    def __init__(self, case, daemon, outside):
        super().__init__()
        self.case, self.daemon, self.outside = case, daemon, outside
        self.user = User.create(disks.mounted(case.filesystem) / f"home{next(_numbers)}")
        self.servers = self.enter_context(Servers())
        self.after_launch = []

    def own_pipe(self):
        """The reading end of a pipe that stays silent, and that the user may open again."""
        ends = os.pipe()
        for end in ends:
            self.callback(os.close, end)
        os.fchown(ends[0], self.user.uid, self.user.uid)
        return ends[0]

    def start(self, command, **options):
        process = self.enter_context(self.user.popen(command, **options))
        self.callback(process.kill)
        return process

    def prepare(self, guarded):
        thing = self.case.subject(self, guarded)
        self.as_owner(self.case.before, thing)
        self.after_launch.append(lambda: self.as_owner(self.case.later, thing))
        return thing

    def launched(self):
        for act in self.after_launch:
            act()

    def as_owner(self, steps, thing):
        if steps:
            uid = 0 if steps.startswith("root:") else self.user.uid
            steps = steps.removeprefix("root:").format(**thing.names)
            self.outside.do(f"as {uid} {self.user.home}; {steps}")

    def attempt(self, probe, steps, thing):
        """Returns the probe's answer, and a function that counts its effects, or None."""
        count = thing.watch and thing.watch()
        meanwhile = self.case.meanwhile and (lambda: self.in_passing(thing))
        answer = probe.ask(steps.format(**thing.names), meanwhile)
        return answer, count and (lambda: count(answer.output))

    def in_passing(self, thing):
        self.user.run(["probe", self.case.meanwhile.format(**thing.names)], check=True)

    def succeed(self, who, probe, steps, thing):
        answer, effects = self.attempt(probe, steps, thing)
        assert answer.result == "ok", f"{who} failed: {answer}"
        if effects:
            wait_for(effects, f"the effect of {who}: {answer}")

    def succeed_outside(self, who, thing, done=None):
        steps = self.case.steps.split(";")
        if done is not None:
            steps[:done] = [step for step in steps[:done] if step.split()[0] not in LASTING]
            steps = [self.case.again] if self.case.again else steps
        login = f"as {0 if self.case.root else self.user.uid} {self.user.home}"
        self.succeed(who, self.outside, ";".join([login, *steps]), thing)
