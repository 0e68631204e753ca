"""Build ids, which a worker reads while the session's events wait."""

import os
import shutil
import subprocess
from pathlib import Path

TRUE = Path("/usr/bin/true")


def true_build_id():
    notes = subprocess.run(["readelf", "-n", TRUE], capture_output=True, text=True, check=True)
    return notes.stdout.split("Build ID: ")[1].split()[0]


def build_ids(result):
    execs = result.events.where(kind="exec")
    return {e.program: e.process.get("xattributes", {}).get("build_id") for e in execs}


def test_each_of_many_short_lived_programs_has_its_own_build_id(run, user):
    original, expected = bytes.fromhex(true_build_id()), {}
    for number in range(30):
        program, own = user.home / f"program-{number}", os.urandom(len(original))
        program.write_bytes(TRUE.read_bytes().replace(original, own))
        program.chmod(0o755)
        expected[program.name] = own.hex()

    result = run(["sh", "-c", "; ".join(f"~/{name}" for name in expected)])

    assert result.status == 0, result
    assert expected.items() <= build_ids(result).items()


def test_a_program_that_its_user_may_not_read_has_a_build_id(run, user):
    program = user.home / "execute-only"
    shutil.copy(TRUE, program)
    program.chmod(0o711)

    result = run(["sh", "-c", f"{program} && ! cat {program}"])

    assert result.status == 0, result
    assert build_ids(result)[program.name] == true_build_id()
