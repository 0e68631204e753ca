"""Whom the command runs as, and whose rights open --policy and --log."""

from pathlib import Path

import pytest
from harness import PICKET, ROOT, User, new_log, policy_file
from harness.place import PATH

pytestmark = pytest.mark.sealed_only


@pytest.fixture
def sudo(daemon, user):
    """Runs picket through the real sudo, with Debian's defaults."""
    Path("/etc/sudoers").write_text(
        f'Defaults env_reset, use_pty, secure_path="{PATH}"\n{user.name} ALL=(ALL) NOPASSWD: ALL\n'
    )
    Path("/etc/sudoers").chmod(0o440)
    Path("/etc/pam.d").mkdir(exist_ok=True)
    stages = ("auth", "account", "session")
    Path("/etc/pam.d/sudo").write_text("".join(f"{s} required pam_permit.so\n" for s in stages))

    def run(command, env=None, through=(), **options):
        return user.run(["sudo", *through, *daemon.command(command, **options)], env=env)

    return run


def test_the_command_runs_as_sudos_caller(sudo, user):
    with open("/etc/group", "a") as groups:
        groups.write(f"team{user.uid}:x:{user.uid + 10000}:{user.name}\n")
    script = (
        'id -ru; id -u; id -G; echo "$HOME $USER $LOGNAME${SUDO_UID-}"; grep CapP /proc/$$/status'
    )
    result = sudo(script)
    assert result.stdout.splitlines() == [
        str(user.uid),
        str(user.uid),
        f"{user.uid} {user.uid + 10000}",
        f"{user.home} {user.name} {user.name}",
        "CapPrm:\t0000000000000000",
    ], result


def test_an_agent_in_the_callers_folders_is_found(sudo, user):
    user.write(".local/bin/local-agent", "#!/bin/sh\necho local\n", 0o700)
    managed = user.write(".nvm/bin/managed-agent", "#!/bin/sh\necho managed\n", 0o700)
    assert user.run(["sudo", "local-agent"]).status != 0
    assert sudo(["local-agent"]).stdout == "local\n"
    assert sudo(["local-agent"], through=["env"]).stdout == "local\n"
    assert sudo(["managed-agent"], env={"PATH": f"{managed.parent}:{PATH}"}).stdout == "managed\n"
    chosen = sudo(["managed-agent"], through=["env", f"PATH={managed.parent}:{PATH}"])
    assert chosen.stdout == "managed\n"


def test_the_log_is_opened_with_the_callers_rights(sudo, user):
    log = new_log()
    assert sudo(["true"], log=log).status == 0
    assert (log.stat().st_uid, log.stat().st_mode & 0o777) == (user.uid, 0o600)
    assert '"class_uid"' in sudo(["true"], log="/dev/stdout").stdout

    roots = policy_file("# root's\n")
    link = user.home / "link"
    link.symlink_to(roots)
    for path in (roots, link, roots.with_name("new")):
        result = sudo("echo ran", log=path)
        assert (result.status, result.stdout) == (125, "")
        assert "Permission denied" in result.stderr
    assert roots.read_text() == "# root's\n"


def test_the_policy_is_read_with_the_callers_rights(sudo, daemon):
    private = policy_file("private-words: 1\n")
    private.chmod(0o600)
    assert "private-words" in daemon.run(["true"], policy=private).stderr
    for policy in (private, {"extends": private}):
        result = sudo(["true"], policy=policy)
        assert result.status == 125
        assert "Permission denied" in result.stderr and "private-words" not in result.stderr


def test_only_root_chooses_the_user(daemon, user):
    other = User.create()
    claimed = {"SUDO_UID": other.uid, "SUDO_GID": other.uid}
    assert daemon.run(["id", "-u"], caller=user, env=claimed).stdout == f"{user.uid}\n"
    assert daemon.run(["id", "-u"], env=claimed).stdout == f"{other.uid}\n"
    assert daemon.run(["id", "-u"], user=user, env=claimed).stdout == f"{user.uid}\n"
    refused = user.run(daemon.command(["id", "-u"], user=ROOT))
    assert (refused.status, refused.stdout) == (125, "")


def test_a_broken_sudo_uid_does_not_mean_root(daemon):
    for value in ("", "-1", "4294967295", "12x"):
        result = daemon.run(["id", "-u"], env={"SUDO_UID": value})
        assert (result.status, result.stdout) == (125, "")


def test_a_user_with_no_account(daemon):
    result = daemon.run("id -u; id -G", options=["--user", "54321"])
    assert result.stdout == "54321\n54321\n"


def test_a_file_that_a_variable_names_is_guarded_though_sudo_drops_the_variable(sudo, user):
    config = user.write("clusters/prod.yaml")
    command = f'echo "${{KUBECONFIG-dropped}}"; cat {config}'
    assert sudo(command).status == 0
    result = sudo(command, env={"KUBECONFIG": config})
    assert (result.status, result.stdout) == (1, "dropped\n")
    assert "cred.kube" in result.stderr


def test_a_root_session_is_denied_every_users_secrets(daemon, user):
    secret = user.write(".aws/credentials")
    notes = user.write("notes.txt")
    ROOT.run(["cat", secret], check=True)
    result = daemon.run(["cat", secret])
    assert (result.status, result.stdout) == (1, "")
    assert "cred.aws" in result.stderr
    daemon.run(["cat", notes], check=True)
    assert "cred.aws" in ROOT.run([PICKET, "policy", "explain", secret]).stdout
