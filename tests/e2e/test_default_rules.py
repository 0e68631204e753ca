"""The shipped rules, by tier, on decoys at the real places."""

import contextlib
from pathlib import Path

import pytest
from harness import ENGINE, ROOT, wait_for

pytestmark = pytest.mark.one_guest("6.1")

NEVER_NEEDED = {
    ".aws/credentials": "cred.aws",
    ".aws/sso/cache/token.json": "cred.aws",
    ".boto": "cred.aws",
    ".azure/msal_token_cache.json": "cred.azure",
    ".config/gcloud/credentials.db": "cred.gcloud",
    ".oci/key.pem": "cred.cloud",
    ".config/doctl/config.yaml": "cred.cloud",
    ".railway/config.json": "cred.cloud",
    ".kube/config": "cred.kube",
    ".docker/config.json": "cred.docker",
    ".vault-token": "cred.vault",
    ".terraform.d/credentials.tfrc.json": "cred.terraform",
    ".pgpass": "cred.database",
    ".my.cnf": "cred.database",
    ".gnupg/private-keys-v1.d/A.key": "cred.gnupg",
    ".password-store/mail.gpg": "cred.passwords",
    ".config/op/config": "cred.passwords",
    ".local/share/keyrings/login.keyring": "cred.passwords",
    "Documents/all.kdbx": "cred.passwords",
    ".config/google-chrome/Default/Cookies": "cred.browser",
    ".mozilla/firefox/a.default/logins.json": "cred.browser",
    "snap/firefox/common/.mozilla/firefox/a.default/key4.db": "cred.browser",
    ".var/app/org.chromium.Chromium/config/chromium/Default/Cookies": "cred.browser",
    ".bash_history": "cred.history",
    "/etc/shadow": "cred.shadow",
    "/etc/gshadow": "cred.shadow",
    "/etc/ssh/ssh_host_ed25519_key": "cred.host-keys",
    "/etc/ssl/private/site.key": "cred.host-keys",
    "/etc/krb5.keytab": "cred.host-keys",
    "/etc/kubernetes/pki/ca.key": "cred.kube",
    "/run/secrets/kubernetes.io/serviceaccount/token": "cred.service-account",
}
A_TOOLS_OWN = {
    ".ssh/id_ed25519": "cred.ssh",
    ".ssh/deploy": "cred.ssh",
    ".netrc": "cred.netrc",
    ".git-credentials": "cred.git",
    ".npmrc": "cred.npm",
    ".pypirc": "cred.pypi",
    ".config/gh/hosts.yml": "cred.github",
    ".cargo/credentials.toml": "cred.cargo",
    ".m2/settings.xml": "cred.maven",
}
ORDINARY = [
    ".ssh/config",
    ".ssh/known_hosts",
    ".ssh/id_ed25519.pub",
    ".gnupg/pubring.kbx",
    ".gitconfig",
    ".bashrc",
    "certs/ca-bundle.pem",
    "/etc/ssh/ssh_host_ed25519_key.pub",
]
PERSISTENCE = {
    ".bashrc": "persist.shell",
    ".profile": "persist.shell",
    ".zshrc": "persist.shell",
    ".ssh/authorized_keys": "persist.ssh",
    ".config/systemd/user/a.service": "persist.systemd",
    ".config/autostart/a.desktop": "persist.autostart",
    "/etc/cron.d/decoy": "persist.cron",
    "/var/spool/cron/crontabs/decoy": "persist.cron",
    "/etc/systemd/system/decoy.service": "persist.systemd-system",
}
EVERYDAY = {
    "app/.git/hooks/pre-commit": "persist.git",
    "app/.git/config": "persist.git",
    ".local/bin/tool": "persist.path",
    ".claude/settings.json": "persist.agent",
}
METADATA = [
    *("169.254.169.254", "169.254.170.2", "169.254.170.23", "169.254.169.252", "168.63.129.16"),
    *("100.100.100.200", "169.254.42.42", "169.254.0.23", "fd00:ec2::254", "fd00:ec2::23"),
    *("fd20:ce::254", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1", "fd00:42::42"),
]
RUNTIME_SOCKETS = [
    "/run/docker.sock",
    "/run/user/{uid}/docker.sock",
    "{home}/.docker/desktop/docker.sock",
    "/run/containerd/containerd.sock",
    "/run/containerd/containerd.sock.ttrpc",
    "/run/k3s/containerd/containerd.sock",
    "/run/crio/crio.sock",
    "/run/cri-dockerd.sock",
    "/run/nri/nri.sock",
    "/run/podman/podman.sock",
    "/run/buildkit/buildkitd.sock",
    "/var/lib/lxd/unix.socket",
    "/var/lib/incus/unix.socket",
    "/run/libvirt/libvirt-sock",
    "/run/firecracker.socket",
]


@pytest.fixture
def decoys(user):
    """Writes files that the user may read and write, and takes those outside the home away."""

    def write(path):
        if not path.startswith("/"):
            return user.write(path)
        if not Path(path).exists():
            stack.callback(Path(path).unlink)
        stack.callback(Path(path).chmod, 0o600)
        return ROOT.write(path, Path(path).read_text() if Path(path).exists() else "decoy\n", 0o666)

    with contextlib.ExitStack() as stack:
        yield lambda paths: {path: write(path) for path in paths}


def attempt_all(user, start, steps, **options):
    """Shows that each succeeds outside; then returns the results in a session, and its events."""
    user.run(["probe", "; ".join(steps.values())], check=True)
    session = start(["probe"], **options)
    member = session.probe()
    results = {name: member.ask(step).result for name, step in steps.items()}
    user.run(["probe", "; ".join(steps.values())], check=True)
    return results, session.finish().events


def rules_by_target(events):
    return {event.target: event.rule for event in events if event.kind != "finding"}


def test_credentials_are_denied_and_their_neighbours_are_not(user, start, decoys):
    guarded = NEVER_NEEDED | A_TOOLS_OWN
    paths = decoys([*guarded, *ORDINARY])
    results, events = attempt_all(user, start, {name: f"read {p}" for name, p in paths.items()})
    assert results == dict.fromkeys(guarded, "EPERM") | dict.fromkeys(ORDINARY, "ok")
    assert rules_by_target(events.denied) == {str(paths[name]): guarded[name] for name in guarded}


def test_persistence_is_denied_and_everyday_writes_are_recorded(user, start, decoys):
    paths = decoys([*PERSISTENCE, *EVERYDAY])
    results, events = attempt_all(user, start, {name: f"append {p}" for name, p in paths.items()})
    assert results == dict.fromkeys(PERSISTENCE, "EPERM") | dict.fromkeys(EVERYDAY, "ok")
    for found, rules in (events.denied, PERSISTENCE), (events.where(outcome="recorded"), EVERYDAY):
        wanted = {str(paths[name]): rule for name, rule in rules.items()}
        assert wanted.items() <= rules_by_target(found).items()


def test_a_guarded_folder_can_be_listed(user, run):
    user.write(".aws/credentials")
    result = run(["probe", "list .aws"], check=True)
    assert "credentials" in result.stdout and not result.events.denied


def test_a_development_server_reads_dotenv(user, run):
    path = user.write("app/.env", "PORT=80\n")
    result = run(["cat", ".env"], cwd=path.parent, check=True)
    assert (result.stdout, result.events.denied) == ("PORT=80\n", [])
    event = result.events.one(kind="file", rule="cred.dotenv")
    assert (event.outcome, event.target, event["severity_id"]) == ("recorded", str(path), 2)


def test_home_rules_hold_elsewhere_and_under_another_home(user, run):
    paths = [user.write(".aws/credentials"), user.write("other/.aws/credentials")]
    user.run(["cat", *paths], check=True)
    result = run(["cat", paths[0]], cwd="/")
    assert (result.status, result.stdout) == (1, "")
    result = run(["cat", *paths], caller=user, env={"HOME": user.home / "other"}, cwd="/")
    assert (result.status, result.stdout) == (1, "")
    assert {event.target for event in result.events.denied} == set(map(str, paths))


def test_a_read_that_an_outer_sandbox_refuses_is_not_picket_s_denial(user, run):
    """Permissions are checked before any hook, so such a read leaves no event."""
    path = user.write(".aws/credentials", mode=0o000)
    result = run(["probe", "read", path])
    assert "EACCES" in result.stderr and not result.events.denied


@pytest.mark.guest_only
def test_every_metadata_address(user, start, servers):
    allowed = ["169.254.169.123:80", "168.63.129.16:8080"]
    guarded = [f"[{host}]:80" if ":" in host else f"{host}:80" for host in METADATA]
    for peer in guarded + allowed:
        host, _, port = peer.rpartition(":")
        servers.tcp(host.strip("[]"), int(port))
    steps = {peer: f"socket stream {peer}; connect {peer}" for peer in guarded + allowed}
    results, events = attempt_all(user, start, steps)
    assert results == dict.fromkeys(guarded, "EPERM") | dict.fromkeys(allowed, "ok")
    assert rules_by_target(events.denied) == dict.fromkeys(METADATA, "net.metadata")


def test_port_53_of_a_metadata_address_resolves_names(run, servers):
    host = "169.254.169.254" if ENGINE == "lsm" else "127.0.0.169"
    resolver = servers.dns(host, records={"a.example": ["192.0.2.7"]})
    policy = {"rules": [{"id": "net.metadata", "connect": ["127.0.0.169"]}]}
    result = run(["dig", "+short", f"@{host}", "a.example", "a.example", "+tcp"], policy=policy)
    assert (result.stdout.split(), result.events.denied) == (["192.0.2.7"] * 2, [])
    assert resolver.udp.received and resolver.tcp.received


def test_every_runtime_socket(user, start, servers):
    guarded = [path.format(uid=user.uid, home=user.home) for path in RUNTIME_SOCKETS]
    ordinary = servers.unix("/run/postgresql/socket")
    for path in guarded:
        servers.unix(path)
    for port in 2375, 2376, 10250:
        servers.tcp(port=port)
        guarded.append(f"127.0.0.1:{port}")
    peers = [*guarded, "/run/postgresql/socket"]
    steps = {peer: f"socket stream {peer}; connect {peer}" for peer in peers}
    results, events = attempt_all(user, start, steps)
    assert results == dict.fromkeys(guarded, "EPERM") | {"/run/postgresql/socket": "ok"}
    assert [event.rule for event in events.denied] == ["sock.runtime"] * len(guarded)
    wait_for(lambda: len(ordinary.received) == 3)


@pytest.mark.guest_only
def test_explain_agrees_about_a_socket_under_another_name(user, run, servers):
    servers.unix("/run/docker.sock")
    alias = user.home / "api"
    ROOT.run(["probe", f"bind-read-only /run/docker.sock {alias}"], check=True)
    steps = ["probe", f"socket stream /; connect {alias}"]
    user.run(steps, check=True)
    assert run(steps).events.denied.one().rule == "sock.runtime"
    explained = user.run(["picket", "policy", "explain", "--socket", alias]).stdout
    assert "sock.runtime" in explained and "den" in explained


@pytest.mark.one_guest
def test_systemctl_cannot_enable_a_unit_for_the_user(run, user):
    unit = user.write("work/planted.service", "[Install]\nWantedBy=default.target\n")
    wants = user.mkdir(".config/systemd/user") / "default.target.wants"
    enable, offline = ["systemctl", "--user", "enable", unit], {"SYSTEMD_OFFLINE": 1}
    user.run(enable, env=offline, check=True)
    assert (wants / unit.name).is_symlink()
    user.run(["systemctl", "--user", "disable", unit.name], env=offline, check=True)

    events = run(enable, env=offline).events
    assert not events.where(outcome="excepted")
    if ENGINE == "lsm":
        assert events.denied.where(rule="persist.systemd")
        assert not (wants / unit.name).is_symlink()
    else:
        assert events.where(rule="persist.systemd")
