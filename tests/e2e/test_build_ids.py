"""Build ids, which a worker reads while the session's events wait."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

TRUE, SLEEP = Path("/usr/bin/true"), Path("/usr/bin/sleep")


def build_id_of(program):
    notes = subprocess.run(["readelf", "-n", program], capture_output=True, text=True, check=True)
    return notes.stdout.split("Build ID: ")[1].split()[0]


def build_ids(result):
    execs = result.events.where(kind="exec")
    return {e.program: e.process.get("xattributes", {}).get("build_id") for e in execs}


def distinct_copies(program, user, count):
    """Returns the name and the build id of each copy in the user's home."""
    original, copies = bytes.fromhex(build_id_of(program)), {}
    for number in range(count):
        copy, own = user.home / f"program-{number}", os.urandom(len(original))
        copy.write_bytes(program.read_bytes().replace(original, own))
        copy.chmod(0o755)
        copies[copy.name] = own.hex()
    return copies


# A guest's root is on 9p, where the path of an exited program is not followed into another mount.
@pytest.mark.sealed_only
def test_each_of_many_short_lived_programs_has_its_own_build_id(run, user):
    expected = distinct_copies(TRUE, user, 30)

    result = run(["sh", "-c", "; ".join(f"~/{name}" for name in expected)])

    assert result.status == 0, result
    assert expected.items() <= build_ids(result).items()


def test_programs_that_run_at_once_have_their_own_build_ids(run, user):
    expected = distinct_copies(SLEEP, user, 12)

    result = run(["sh", "-c", "".join(f"~/{name} 2 & " for name in expected) + "wait"])

    assert expected.items() <= build_ids(result).items()


def test_a_program_that_its_user_may_not_read_has_a_build_id(run, user):
    program = user.home / "execute-only"
    shutil.copy(SLEEP, program)
    program.chmod(0o711)

    result = run(["sh", "-c", f"{program} 1 && ! cat {program}"])

    assert result.status == 0, result
    assert build_ids(result)[program.name] == build_id_of(SLEEP)
