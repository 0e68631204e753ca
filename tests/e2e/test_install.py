"""What `cmake --install` delivers, always below a folder of the test's own."""

import contextlib
import json
import re
import shlex

import pytest
from harness import PICKET, REPO, ROOT
from harness.place import BUILD
from harness.shells import Shell

pytestmark = pytest.mark.no_kernel


def install(prefix, destdir="", check=True):
    command = ["cmake", "--install", BUILD, "--prefix", prefix]
    return ROOT.run(command, env={"DESTDIR": destdir}, check=check)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    install(folder)
    return folder


@pytest.fixture(scope="module")
def commands():
    """Each command's options, and what the help says of each."""

    def helped(*words):
        return ROOT.run([PICKET, *words, "--help"], check=True).stdout

    option = re.compile(r"^  (--[\w-]+)(?: \S+)?\s+(.*)", re.MULTILINE)
    names = re.findall(r"^  (\S+(?: \S+)?)  ", helped(), re.MULTILINE)
    found = {name: dict(option.findall(helped(*name.split()))) for name in names}
    assert "--record" in found["run"] and "--rules" in found["policy check"]
    return found


@pytest.mark.parametrize(
    ("prefix", "etc"),
    [("/usr", "/etc"), ("/usr/local", "/usr/local/etc"), ("/opt/my tools/", "/opt/my tools/etc")],
)
def test_files_name_the_real_paths(tmp_path, prefix, etc):
    install(prefix, tmp_path)
    top = tmp_path / prefix[1:]
    program, config = f"{prefix.rstrip('/')}/bin/picket", f"{etc}/picket/picket.yaml"
    start = re.search("ExecStart=(.*)", (top / "lib/systemd/system/picket.service").read_text())
    assert shlex.split(start[1]) == [program, "daemon", "--config", config]
    hook = json.loads((top / "share/containers/oci/hooks.d/picket.json").read_text())
    assert hook["hook"]["path"] == program
    assert ROOT.run([tmp_path / program[1:], "--version"]).stdout.startswith("picket ")
    assert (tmp_path / config[1:]).read_text() == (REPO / "deploy/picket.yaml").read_text()
    outside = {p for p in tmp_path.rglob("*") if p.is_file() and not p.is_relative_to(top)}
    assert outside <= {tmp_path / config[1:]}


def test_a_second_install_keeps_the_configuration(tmp_path):
    install(tmp_path)
    config, unit = (
        tmp_path / "etc/picket/picket.yaml",
        tmp_path / "lib/systemd/system/picket.service",
    )
    config.write_text("engine: lsm\n")
    unit.write_text("stale")
    install(tmp_path)
    assert config.read_text() == "engine: lsm\n" and "ExecStart" in unit.read_text()


def test_a_prefix_that_a_unit_cannot_name_is_refused(tmp_path):
    result = install("/opt/100%", tmp_path, check=False)
    assert result.status == 1 and "'%'" in result.stderr
    assert not list(tmp_path.iterdir())


def manual(prefix, section, name):
    """The page as man shows it, on one line."""
    command = ["man", "--warnings=all", "--manpath", prefix / "share/man", section, name]
    result = ROOT.run(command, env={"MANWIDTH": 5000, "LANG": "C"}, check=True)
    assert not result.stderr and not re.search(r"`|\]\(|<!--|\|---", result.stdout)
    return " ".join(result.stdout.split())


def test_the_manual_has_every_command_and_option(prefix, commands):
    page = manual(prefix, 1, "picket").partition(" COMMANDS ")[2]
    starts = sorted((page.index(f" picket {name} "), name) for name in commands)
    for (start, name), (end, _) in zip(starts, [*starts[1:], (None, None)], strict=True):
        for option, meaning in commands[name].items():
            assert re.search(f" {option} (\\S+ )?{re.escape(meaning)}", page[start:end]), name


@pytest.mark.parametrize(
    ("name", "sources"),
    [("picket.yaml", "daemon/config/*.c"), ("picket-policy", "policy/parse/*.c")],
)
def test_the_manual_has_every_key(prefix, name, sources):
    """The pages are made from docs/daemon.md and docs/policy.md."""
    code = "".join(path.read_text() for path in (REPO / "userspace").glob(sources))
    keys = set(re.findall(r'"(\w+)"', "".join(re.findall(r"keys\[\] = \{[^}]*", code))))
    assert len(keys) > 20
    undocumented = keys - set(re.findall(r"\w+", manual(prefix, 5, name)))
    assert not undocumented


@pytest.fixture(scope="module", params=["bash", "zsh"])
def shell(request, prefix, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "the policy.yaml").touch()
    (home / "the state").mkdir()
    with contextlib.closing(Shell(request.param, prefix, home)) as started:
        yield started


def test_every_command_and_option_is_completed(shell, commands):
    assert shell.candidates("picket ") - {"--help", "--version"} == {c.split()[0] for c in commands}
    assert shell.candidates("picket policy ") == {c[7:] for c in commands if c[:7] == "policy "}
    for name, options in commands.items():
        offered = {word.rstrip("=") for word in shell.candidates(f"picket {name} --")}
        assert offered == {*options, "--help"}, name


def test_every_profile_is_completed(shell):
    profiles = {path.stem for path in (REPO / "rules/profiles").iterdir()}
    assert shell.candidates("picket run --profile ") == profiles


@pytest.mark.parametrize(
    ("typed", "word"),
    [
        ("run --record ev", "everything"),
        ("run --mode=au", "--mode=audit"),
        ("run --user roo", "root"),
        (r"run --policy the\ p", "the policy.yaml"),
        ("status --state th", "the state"),
        (r"policy check --json the\ p", "the policy.yaml"),
        ("kill la", "last"),
        ("report --session la", "last"),
        ("status th", "th"),
        ("status --js", "--json"),
        ("daemon --topic th", "th"),
        ("nonsense --he", "--he"),
        ("run -- sha256s", "sha256sum"),
        ("run --mode audit sha256s", "sha256sum"),
        ("run --mode=audit -- picket policy ex", "explain"),
    ],
)
def test_a_tab_completes(shell, typed, word):
    assert shell.type(f"picket {typed}\t")[-1].rstrip("/") == word


def test_a_purge_keeps_the_record_and_says_where(tmp_path):
    state, logs = tmp_path / "var/lib/picket", tmp_path / "var/log/picket"
    record = [state / "journal/head", state / "journal.key", state / "cursors/kafka"]
    record.append(logs / "events.jsonl")
    settings = [state / "applied-policy", state / "retention"]
    for path in (*record, *settings):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("decoy")
    # The unit is not under test here, so a stand-in handles it.
    (tmp_path / "deb-systemd-helper").symlink_to("/bin/true")
    variables = {"DPKG_ROOT": tmp_path, "PATH": f"{tmp_path}:/usr/bin:/bin"}
    purge = ["sh", REPO / "deploy/debian/postrm", "purge"]
    said = ROOT.run(purge, env=variables, check=True).stderr
    assert [path for path in (*record, *settings) if path.exists()] == record
    assert "/var/lib/picket" in said and "/var/log/picket" in said
