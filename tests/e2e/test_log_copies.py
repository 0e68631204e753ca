"""Queries and `verify` on cut, split or reversed logs of the journal in tests/fixtures."""

import gzip
import json

import pytest
from harness import PICKET, REPO, ROOT

pytestmark = pytest.mark.no_kernel

FIXTURE = REPO / "tests/fixtures/journal-1"
KEY, WRONG_KEY = FIXTURE / "key.pub", "11" * 32


def picket(*arguments, lines=None, **options):
    source = [] if lines is None else ["--log", "-"]
    return ROOT.run([PICKET, *arguments, *source], input="".join(lines or []), **options)


def lines_of(*arguments):
    return picket("events", "--state", FIXTURE, *arguments, check=True).stdout.splitlines(True)


@pytest.mark.parametrize("session", [[], ["--session", "s-a1"], ["--session", "last"]])
def test_the_key_is_checked(session):
    picket("verify", *session, "--key", KEY, lines=lines_of(), check=True)
    wrong = picket("verify", *session, "--key", WRONG_KEY, lines=lines_of())
    assert wrong.status == 1 and "another key" in wrong.stdout
    unsigned = picket("verify", *session, "--key", KEY, lines=lines_of("--session", "s-a1"))
    assert unsigned.status == 1 and "no checkpoint to check the key against" in unsigned.stdout


def test_nothing_to_check_is_not_ok(tmp_path):
    (tmp_path / "key.pub").write_bytes(KEY.read_bytes())
    for result in picket("verify", lines=["\n"]), picket("verify", "--state", tmp_path):
        assert result.status == 125 and "nothing could be checked" in result.stderr
        assert not result.stdout


def test_a_log_that_lacks_its_first_or_last_lines_fails():
    lines = lines_of("--session", "s-a1")
    picket("verify", lines=lines, check=True)
    for cut in 1, 2, 3, 10:
        head, tail = picket("verify", lines=lines[cut:]), picket("verify", lines=lines[:-cut])
        assert head.status == 1 and "are missing" in head.stdout, cut
        assert tail.status == 1 and "cut off" in tail.stdout, cut


def test_the_files_of_a_rotated_log_are_read_oldest_first(tmp_path):
    lines = lines_of()
    oldest, older, newest = (tmp_path / name for name in ("log.2.gz", "log.1", "log"))
    oldest.write_bytes(gzip.compress("".join(lines[:6]).encode()))
    older.write_text("".join(lines[4:]))
    newest.write_text("")
    whole = json.loads(picket("report", "--json", lines=lines, check=True).stdout)
    for files in (oldest, older, newest), (newest, older, oldest):
        logs = [word for file in files for word in ("--log", file)]
        assert picket("events", *logs, check=True).stdout == "".join(lines)
        report = json.loads(picket("report", "--json", *logs, check=True).stdout)
        assert report["completeness"] | {"source": "standard input"} == whole["completeness"]
        assert report["blocked"] == whole["blocked"] != []
        picket("verify", *logs, "--key", KEY, check=True)
    older.write_text("".join(lines[4:]) + "nonsense\n")
    assert f"{older}, line {len(lines) - 3} is skipped" in picket("events", *logs).stderr


@pytest.mark.parametrize("query", ["report", "replay", "why", "policy learn"])
def test_a_reversed_log_is_refused(query):
    picket(*query.split(), lines=lines_of(), check=True)
    result = picket(*query.split(), lines=lines_of()[::-1])
    assert result.status == 125 and "comes after event" in result.stderr and "tac" in result.stderr


def test_events_prints_a_reversed_log_as_it_is():
    lines = lines_of()[::-1]
    assert picket("events", lines=lines, check=True).stdout == "".join(lines)


@pytest.mark.parametrize("query", ["report", "replay", "why", "events", "verify", "policy learn"])
def test_the_state_folder_comes_from_the_environment(query):
    named = picket(*query.split(), "--state", FIXTURE, check=True).stdout
    implied = picket(*query.split(), env={"PICKET_STATE": FIXTURE}, check=True).stdout
    # A command that `why` suggests repeats the option.
    assert implied == named.replace(f" --state {FIXTURE}", "") != ""
    assert picket(*query.split(), env={"PICKET_STATE": "/nonexistent"}).status == 125
