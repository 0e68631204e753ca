"""OCSF events, as tests ask about them."""

import json
from pathlib import Path

KINDS = {
    1001: "file",
    1007: "process",
    2004: "finding",
    4001: "connect",
    4003: "dns",
    6002: "lifecycle",
    6003: "tool_call",
    6008: "loss",
}
OUTCOMES = {
    (3, 19): "alerted",
    (2, 2): "denied",
    (3, 15): "would_deny",
    (1, 1): "excepted",
    (3, 17): "recorded",
}


class Event(dict):
    def at(self, path):
        """The value at a dotted path such as "actor.process.pid", or None."""
        value = self
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    @property
    def kind(self):
        """One of KINDS, "proxy" or "attempt"; class 1007 is "exec", "exit", or else "process"."""
        if self["class_uid"] == 1007:
            return {1: "exec", 2: "exit"}.get(self["activity_id"], "process")
        code = self.at("metadata.event_code")
        return code if code in ("proxy", "attempt") else KINDS[self["class_uid"]]

    @property
    def outcome(self):
        return OUTCOMES.get((self.get("action_id"), self.get("disposition_id")))

    @property
    def rule(self):
        return self.at("unmapped.rule")

    @property
    def role(self):
        return self.at("unmapped.agent.role")

    @property
    def session(self):
        return self.at("metadata.correlation_uid")

    @property
    def process(self):
        """The process that was started or ended, or else the one that acted."""
        path = "process" if self.kind in ("exec", "exit") else "actor.process"
        return self.at(path) or {}

    @property
    def program(self):
        return self.process.get("name")

    @property
    def target(self):
        """The path, DNS name, socket or address."""
        paths = ["file.path", "query.hostname", "dst_endpoint.ip", "dst_endpoint.name"]
        paths += ["dst_endpoint.hostname"]
        return next(filter(None, map(self.at, paths)), None)

    def __repr__(self):
        words = [self.kind, self.outcome, self.rule, self.program, self.target, self.get("message")]
        return f"<{' '.join(str(word)[:100] for word in words if word)}>"


class Events(list):
    @classmethod
    def parse(cls, text):
        """From JSON lines. A last line that is still being written is left out."""
        lines = text.split(b"\n" if isinstance(text, bytes) else "\n")[:-1]
        return cls(Event(json.loads(line)) for line in lines)

    @classmethod
    def read(cls, path):
        return cls.parse(Path(path).read_bytes()) if Path(path).exists() else cls()

    def where(self, **wanted):
        """By any of Event's properties: where(kind="file", rule="cred.aws", target=path)."""
        wanted = {k: str(v) if isinstance(v, Path) else v for k, v in wanted.items()}
        return Events(e for e in self if all(getattr(e, k) == v for k, v in wanted.items()))

    def one(self, **wanted):
        found = self.where(**wanted)
        assert len(found) == 1, f"{len(found)} events with {wanted} among {self[:60]}"
        return found[0]

    @property
    def denied(self):
        """The denials themselves, without the findings that sum them up."""
        return Events(e for e in self if e.outcome == "denied" and e.kind != "finding")

    @property
    def gaps(self):
        """The ids of the protections that the session's start event says are missing."""
        start = self.where(kind="lifecycle")[0]
        return [gap.partition(":")[0] for gap in start.at("unmapped.gaps") or []]
