"""usage: ecs.py FIELDS PICKET FOLDER: checks a sample of the folder's OCSF logs, as ECS."""

import ipaddress
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

# From "ECS Categorization Field: event.category" in the ECS reference. The table of fields has
# only the allowed values of each.
EXPECTED_TYPES = {
    "api": "access admin allowed change creation deletion denied end info start user",
    "configuration": "access change creation deletion info",
    "file": "access change creation deletion info",
    "intrusion_detection": "allowed denied info",
    "network": "access allowed connection denied end info protocol start",
    "process": "access change end info start",
    "session": "end info start",
}
SORT = re.compile(rb'"(?:type_uid|event_code|disposition_id)":[^,]+')
REQUIRED = "@timestamp ecs.version event.id event.kind event.category event.type".split()


def is_address(value):
    try:
        return isinstance(value, str) and bool(ipaddress.ip_address(value))
    except ValueError:
        return False


TYPES = dict.fromkeys(["keyword", "wildcard", "match_only_text"], lambda v: isinstance(v, str)) | {
    "long": lambda v: type(v) is int and -(2**63) <= v < 2**63,
    "date": lambda v: re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z", str(v)),
    "ip": is_address,
}


def flatten(value, prefix=""):
    """Dotted names and their values. A list stays whole."""
    flat = {}
    for key, inner in value.items():
        name = prefix + key
        flat |= flatten(inner, name + ".") if isinstance(inner, dict) else {name: inner}
    return flat


class Checker:
    def __init__(self, table):
        rows = [line.split("\t") for line in Path(table).read_text().splitlines()[2:]]
        self.fields = {row[0]: (row[1], row[2] == "1", row[3]) for row in rows}
        self.shapes = {}

    def faults(self, event):
        """What is wrong with an event, by itself or beside those that came before."""
        flat = flatten(event)
        yield from (f"{name} is missing" for name in REQUIRED if not flat.get(name))
        for name, value in flat.items():
            if not name.startswith("picket."):
                yield from self._field_faults(name, value)
        yield from self._shape_faults("picket", event.get("picket", {}))
        expected = " ".join(EXPECTED_TYPES.get(c, "") for c in flat.get("event.category", []))
        for unexpected in set(flat.get("event.type", [])) - set(expected.split()):
            yield f"event.type {unexpected} is not expected in {flat['event.category']}"

    def _field_faults(self, name, value):
        if name not in self.fields:
            yield f"{name} is not an ECS field"
            return
        kind, is_array, allowed = self.fields[name]
        if isinstance(value, list) != is_array:
            yield f"{name} must {'' if is_array else 'not '}be an array"
        for item in value if isinstance(value, list) else [value]:
            if not TYPES[kind](item):
                yield f"{name} is not of type {kind}"
            elif allowed and item not in allowed.split(","):
                yield f"{name} may not be {item}"

    def _shape_faults(self, name, value):
        """An index takes a field's type from its first value, and refuses events that differ."""
        for item in value if isinstance(value, list) else [value]:
            if self.shapes.setdefault(name, type(item)) is not type(item):
                yield f"{name} has two types"
            for key, inner in item.items() if isinstance(item, dict) else ():
                yield from self._shape_faults(f"{name}.{key}", inner)


def sample(log):
    """The first few lines of each sort, since a flood has many alike."""
    counts = Counter()
    with open(log, "rb") as lines:
        for line in lines:
            sort = tuple(SORT.findall(line))
            counts[sort] += 1
            if counts[sort] <= 3:
                yield line


def main(table, picket, folder):
    lines = b"".join(line for log in sorted(Path(folder).glob("*.jsonl")) for line in sample(log))
    command = [picket, "events", "--log", "-", "--format", "ecs"]
    encoded = subprocess.run(command, input=lines, stdout=subprocess.PIPE).stdout.splitlines()
    checker, faults = Checker(table), {}
    for event in map(json.loads, encoded):
        for fault in checker.faults(event):
            faults.setdefault(fault, event["event"]["id"])
    for fault, event_id in faults.items():
        print(f"{event_id}: {fault}")
    print(f"{len(encoded)} of them checked as ECS, {len(faults)} kinds of fault")
    return 1 if faults or (lines and not encoded) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
