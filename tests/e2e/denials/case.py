"""One row of the table, and what it may expect."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace

import pytest


@dataclass(frozen=True)
class Expect:
    """An outcome weaker than a denial names the gap that the session and `doctor` must list."""

    result: str | None  # of the probe; None is the row's errno
    outcome: str | None  # of the rule's event; None if there need be no event
    gap: str | None = None
    leaves_a_trace: bool = False
    otherwise: "Expect | None" = None  # the other way that a race can end


DENIED = Expect(None, "denied")


def killed(gap):
    """The call succeeded, and the process died before it could use the result."""
    return Expect("signal 9", "denied", gap)


def reported(gap):
    """It went through, and the log says that a rule forbids it."""
    return Expect("ok", "would_deny", gap)


def unseen(gap):
    return Expect("ok", None, gap)


def refused(errno, gap):
    """The call failed for an unrelated reason, without an event."""
    return Expect(errno, None, gap)


def in_part(gap):
    """It was denied, but only after it had moved a file."""
    return Expect(None, "denied", gap, leaves_a_trace=True)


def until_marked(expected):
    """The collector is racing to label a new file and then to mark it, which denies the row."""
    marked = replace(DENIED, gap=expected.gap)
    return replace(expected, otherwise=replace(killed(expected.gap), otherwise=marked))


@dataclass
class Thing:
    """A row's target: either the guarded one, or an unguarded equivalent."""

    rule: str
    names: dict  # for the {placeholders} in the row's steps
    # Called before an attempt. It returns a function that counts the attempt's effects.
    watch: Callable[[], Callable[[str], int]] | None = None
    policy: list = field(default_factory=list)  # rules beyond the default profile


@dataclass
class Case:
    id: str
    subject: Callable  # (scene, guarded) -> Thing
    steps: str  # what the member asks of the probe
    _: KW_ONLY
    # Steps of an outsider: the home's owner, or root if they start with "root:".
    before: str = ""  # before the launch
    later: str = ""  # after it
    meanwhile: str = ""  # over and over during the attempt
    twin: str = ""  # the allowed twin's steps, where the same ones are denied whatever their aim
    again: str = ""  # the outsider's, where the member's attempt leaves no way to repeat them
    errno: str = "EPERM"  # or "status N", of a real program
    rule: str = ""  # if not the subject's
    compat: Expect = DENIED
    root: bool = False  # the member is root, so the row runs only in guests
    guest: bool = False  # it needs a guest for another reason
    old_compat: Expect | None = None  # if set, it also runs on 6.1 with compat
    filesystem: str = "tmpfs"

    def param(self, *more_marks):
        marks = [pytest.mark.guest_only] if self.root or self.guest else []
        marks += [pytest.mark.also_without_bpf] if self.old_compat else []
        return pytest.param(self, id=self.id, marks=[*marks, *more_marks])
