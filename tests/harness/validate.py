"""usage: validate.py SCHEMA FOLDER...: checks the lines of the folders' .jsonl files."""

import collections
import json
import re
import sys
from pathlib import Path

import fastjsonschema

# A flood repeats one event with other numbers and times, and each form needs checking only once.
COUNTERS = re.compile(rb'"(\w*time|sequence|pid)":\d+|"(\w*time_dt|image|uid)":"[\d:.a-fsTZ-]+"')
TYPE = re.compile(rb'"event_code":"\w+"')
# Of one type in one log. Builds and floods go on with nothing new but paths.
FORMS_MAX = 200


def refuse_duplicates(pairs):
    event = dict(pairs)
    if len(event) != len(pairs):
        raise ValueError(f"a key is repeated among {[key for key, _ in pairs]}")
    return event


def main(schema, *folders):
    # fastjsonschema 2.16 takes every $ in a pattern for an anchor, also one in a character class.
    text = Path(schema).read_text().replace("#$%", r"#\\x24%")
    validate = fastjsonschema.compile(json.loads(text))
    seen, count, faults = set(), 0, {}
    for log in sorted(log for folder in folders for log in Path(folder).glob("*.jsonl")):
        forms = collections.Counter()
        for number, line in enumerate(log.read_bytes().split(b"\n")[:-1], 1):
            kind = tuple(TYPE.findall(line))
            if forms[kind] == FORMS_MAX:
                continue
            count += 1
            if (form := hash(COUNTERS.sub(rb"\1\2", line))) in seen:
                continue
            seen.add(form)
            forms[kind] += 1
            try:
                validate(json.loads(line.decode(), object_pairs_hook=refuse_duplicates))
            except ValueError as fault:
                faults.setdefault(str(fault)[:300], f"{log}:{number}")
    for fault, where in faults.items():
        print(f"{where}: {fault}")
    print(f"{count} events checked against the OCSF schema, {len(faults)} kinds of fault")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
