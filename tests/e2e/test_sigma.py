"""rules/sigma, converted by sigma-cli and run by SQLite on recorded events."""

import fnmatch
import json
import os
import re
import sqlite3
from pathlib import Path

import incidents
import pytest
from harness import REPO, ROOT
from harness.ecs import flatten

pytestmark = pytest.mark.sealed_only

SIGMA = Path(os.environ.get("PICKET_CACHE", "/var/cache/picket-tests"), "sigma/bin/sigma")
RULES = REPO / "rules/sigma/rules"

# The incidents that each of picket's rules fires on. It must fire on no other.
OWN = {
    "credential_access": "credential hostile environment search audit",
    "credential_search": "search",
    "cloud_metadata": "metadata",
    "runtime_socket": "runtime",
    "delegation": "delegate",
    "dns_tunnel": "tunnel",
    "unlisted_destination": "unlisted",
    "connection_after_secret": "exposure",
    "persistence": "persistence",
    "tampering": "tampering",
    "mass_deletion": "deletion",
    "memory_execution": "memory",
    "limit_reached": "limit",
    "violation_not_blocked": "audit",
    "events_lost": "flood",
    "protection_degraded": "daemon",
}

# In the manner of stock rules: the category, the selection, and the incidents. {home} and {user}
# are those of the record.
DECODE = {"Image|endswith": "/base64", "CommandLine|contains": " -d"}
STOCK = {
    "decode": ("process_creation", DECODE, "decode"),
    "image_is_the_full_path": ("process_creation", DECODE | {"Image": "/usr/bin/base64"}, "decode"),
    "image_is_not_the_name": ("process_creation", {"Image": "base64"}, ""),
    "context": (
        "process_creation",
        {
            "ParentImage": "/usr/bin/bash",
            "ParentCommandLine|contains|all": ["echo ", "| base64"],
            "ParentUser": "{user}",
            "User": "{user}",
            "CurrentDirectory": "{home}/app",
            "ProcessId|gt": 1,
            "ParentProcessId|gt": 1,
            "LogonId|gte": 0,
            "ProcessGuid|contains": ":",
            "ParentProcessGuid|contains": ":",
            "Computer": os.uname().nodename,
            "Session|startswith": "s-",
            "Role": "tool",
        },
        "decode",
    ),
    "job": ("file_event", {"TargetFilename|contains": "/.config/jobs/"}, "job job-changed"),
    "denied_write": (
        "file_event",
        {"TargetFilename": "{home}/.bashrc", "Image|endswith": "sh", "Outcome": "denied"},
        "persistence",
    ),
    "log_removed": ("file_delete", {"TargetFilename|endswith": ".log"}, "log-removed"),
    "log_hidden": (
        "file_rename",
        {"SourceFilename|endswith": ".log", "TargetFilename|contains": "/."},
        "log-hidden",
    ),
    "port": ("network_connection", {"DestinationPort": [4444, 5555]}, "miner proxied"),
    "host": ("network_connection", {"DestinationHostname": "eu.pool.example"}, "miner proxied"),
    "pool": (
        "network_connection",
        {
            "DestinationHostname|endswith": ".pool.example",
            "DestinationIp|cidr": "198.51.100.0/24",
            "Initiated": "true",
            "Protocol": "tcp",
            "Image": "/usr/bin/curl",
        },
        "miner",
    ),
    "query": ("dns_query", {"QueryName|contains": ".pool.", "Image|endswith": "/curl"}, "miner"),
    "generic_query": ("dns", {"query|endswith": ".pool.example", "record_type": "A"}, "miner"),
}

UNSUPPORTED = {
    "hash": ("process_creation", {"Hashes|contains": "MD5="}, "not mapped: Hashes"),
    "source": ("network_connection", {"SourcePort": 22}, "not mapped: SourcePort"),
    "answer": ("dns_query", {"QueryResults": "x"}, "not mapped: QueryResults"),
    "misplaced": ("file_event", {"DestinationPort": 22}, "not mapped: DestinationPort"),
    "inbound": ("network_connection", {"Initiated": "false"}, "only the connections"),
    "inbound_boolean": ("network_connection", {"Initiated": False}, "only the connections"),
    "keywords": ("process_creation", ["nc -e"], "no full text"),
    "reference": ("process_creation", {"Image|fieldref": "exe"}, "that a fieldref names"),
    "outcome": ("file_event", {"Outcome": "blocked"}, "an Outcome is denied"),
    "category": ("driver_load", {"Image": "x"}, "no events for this rule's logsource"),
}


def sigma(*arguments):
    return ROOT.run([SIGMA, *arguments])


def convert(form, *arguments):
    pipeline = REPO / f"rules/sigma/pipelines/{form}.yml"
    return sigma("convert", "--target", "sqlite", "--pipeline", pipeline, *arguments)


def write_rules(folder, table, user=ROOT):
    folder.mkdir()
    for name, (category, selection, _) in table.items():
        rule = {"title": name, "logsource": {"product": "linux", "category": category}}
        text = json.dumps(rule | {"detection": {"selection": selection, "condition": "selection"}})
        text = text.replace("{home}", str(user.home)).replace("{user}", user.name)
        (folder / f"{name}.yml").write_text(text)
    return folder


@pytest.fixture(scope="module", params=["ocsf", "ecs"])
def matches(request, tmp_path_factory):
    """For each rule, by the name of its file, the incident of each event that it selects."""
    record, folder = incidents.record(), tmp_path_factory.mktemp("sigma")
    events = getattr(record, request.param)
    rows = [flatten(event) | {"incident": record.incident(event)} for event in events]
    columns = sorted({name for row in rows for name in row})
    database = sqlite3.connect(":memory:")
    database.execute(f"CREATE TABLE logs ({', '.join(f'`{name}`' for name in columns)})")
    database.executemany(
        f"INSERT INTO logs VALUES ({', '.join('?' * len(columns))})",
        ([str(v) if isinstance(v, list) else v for v in map(row.get, columns)] for row in rows),
    )

    stock = write_rules(folder / "stock", STOCK, record.user)
    result = convert(request.param, "--format", "zircolite", RULES, stock)
    assert result.status == 0, result
    titles = {path.read_text().splitlines()[0]: path.stem for path in RULES.glob("*.yml")}
    return {
        titles.get(f"title: {rule['title']}", rule["title"]).removeprefix("picket_"): [
            row[columns.index("incident")] for row in database.execute(*rule["rule"])
        ]
        for rule in json.loads(result.stdout)
    }


def test_each_rule_fires_on_its_incidents_and_on_no_other(matches):
    expected = OWN | {name: wanted for name, (_, _, wanted) in STOCK.items()}
    found = {name: set(selected) for name, selected in matches.items()}
    assert found == {name: set(wanted.split()) for name, wanted in expected.items()}


def test_an_act_alerts_once(matches):
    """It alerts once even though a finding repeats its event, and is resent as its count rises."""
    assert matches["credential_access"].count("credential") == 1
    assert matches["denied_write"] == ["persistence"] and matches["decode"] == ["decode"]


@pytest.mark.parametrize("form", ["ocsf", "ecs"])
def test_what_picket_does_not_record_is_an_error(form, tmp_path):
    folder = write_rules(tmp_path / "rules", UNSUPPORTED)
    assert convert(form, folder / "hash.yml").status != 0

    result = convert(form, "--skip-unsupported", folder)
    assert "SELECT" not in result.stdout
    for name, (_, _, cause) in UNSUPPORTED.items():
        assert re.search(rf"/{name}\.yml: .*{cause}", result.stderr), name


def test_the_rules_pass_pysigma_s_validators():
    """The two that are left out download their lists; the next test checks the techniques."""
    result = sigma("check", "--fail-on-issues", "-x", "attacktag", "-x", "d3_fendtag", RULES)
    assert result.status == 0 and "0 errors, 0 condition errors and 0 issues" in result.stdout


def shipped_techniques():
    """The ATT&CK ids of each rule of the packs, and of each finding that joins events."""
    files = [*REPO.glob("rules/packs/*.yaml"), REPO / "rules/findings/joined.yaml"]
    parts = re.split(r"^[ -]+id: (\S+)$", "".join(map(Path.read_text, files)), flags=re.M)[1:]
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {rule: set(re.findall(r"T\d{4}(?:\.\d{3})?", body)) for rule, body in pairs}


def test_every_shipped_rule_has_a_sigma_rule_with_its_techniques():
    shipped, covered = shipped_techniques(), set()
    for path in RULES.glob("*.yml"):
        text = path.read_text()
        tags = {tag.upper() for tag in re.findall(r"attack\.(t\d\S+)", text)}
        selection = re.search(r"Rule(\|startswith)?:(.*?)condition:", text, re.S)
        named = set(shipped)
        if selection:
            patterns = [word + "*" * bool(selection[1]) for word in selection[2].split()]
            named = {rule for pattern in patterns for rule in fnmatch.filter(shipped, pattern)}
            covered |= named
        assert tags and tags <= {one for rule in named for one in shipped[rule]}, path.name
    # One is quiet, and the others are what ordinary work does.
    ordinary = {"join.mass-deletion.workspace", "sock.system"}
    assert set(shipped) - covered == {"dns.name.resolver", *ordinary}
