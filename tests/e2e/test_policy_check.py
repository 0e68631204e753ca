"""`picket policy check`, and what `picket run` does with a bad policy."""

import json
import re
import subprocess

import pytest
from harness import LIMIT, PICKET, REPO

GOOD = """\
version: 1
extends: default
rules:
  - id: team.deploy-keys
    file: ["~/déploy/**", "**/*.tfstate"]
    action: deny
  - {id: cred.kube, action: alert}
dns: {default: deny, allow: [pypi.org]}
"""


@pytest.fixture
def check(tmp_path):
    def run(content, *options):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "p.yaml").write_bytes(data)
        command = [PICKET, "policy", "check", *options, "p.yaml"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=LIMIT)

    return run


def report(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.no_kernel
def test_a_good_policy_lists_its_rules(check):
    found = report(check(GOOD, "--json"))
    rules = {rule["id"]: rule for rule in found["rules"]}
    assert (found["ok"], found["mode"], found["warnings"]) == (True, "enforce", [])
    assert (rules["cred.kube"]["action"], rules["cred.kube"]["line"]) == ("alert", 7)
    assert rules["cred.aws"]["file"] == "rules/packs/credentials.yaml"
    assert (rules["cred.aws"]["compat"], rules["tamper.bpf"]["compat"]) == ("held", "partial")
    assert re.search(r"team.deploy-keys +deny +medium +p.yaml:4", check(GOOD, "--rules").stdout)


@pytest.mark.no_kernel
def test_however_it_is_saved_it_means_the_same(check):
    windows = GOOD.replace("\n", "\r\n")
    forms = [
        windows.encode("utf-8-sig"),
        windows.encode("utf-16"),
        GOOD.encode("utf-16-be"),
        GOOD.replace("\n", "  \n\n").rstrip(),
        GOOD.replace("deny", "DENY").replace("rules", "Rules").replace("pypi", "PyPI"),
    ]
    assert {report(check(form, "--json"))["hash"] for form in forms} == {
        report(check(GOOD, "--json"))["hash"]
    }


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    "content, message",
    [
        (GOOD.replace("action: deny", "acton: deny"), "6:5: unknown key 'acton'.*'action'"),
        (GOOD + "rules: []\n", "9:1: duplicate key 'rules'; the first is on line 3"),
        (GOOD.replace("**/*.tf", "*.tf"), r"5:27: .* is relative.*\"\*\*/\*.tfstate\""),
        (GOOD.encode("cp1252"), "5:16: .*save the file as UTF-8"),
        (GOOD.replace("  - id", "\t- id"), "4:1: .*not tabs"),
        (GOOD.replace("default\n", "./absent.yaml\n"), "2:10: cannot read .*absent.yaml"),
        (GOOD.replace("default\n", "p.yaml\n"), "2:10: extends makes a cycle"),
        ('"\\e[2J": 1', r"1:1: unknown key '\\x1b\[2J'"),
        ("", "1:1: the policy is empty"),
        ("[" * 500_000, "1:17: nesting is past the limit"),
        ("#" * (2**20 + 1), " larger than the limit of 1 MiB"),
    ],
    ids=lambda value: re.sub(r"\W+", "-", str(value))[-24:],
)
def test_a_bad_policy_gets_its_place_and_cause(check, content, message):
    result = check(content)
    assert (result.returncode, result.stdout) == (125, "")
    assert re.fullmatch(f"picket: .*p.yaml:{message}.*\n", result.stderr)
    assert json.loads(check(content, "--json").stdout)["ok"] is False


@pytest.mark.no_kernel
def test_a_base_is_found_beside_the_file_that_names_it(check, tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/base.yml").write_text("extends: root.yml\n")
    (tmp_path / "team/root.yml").write_text("extends: codex\nmode: audit\n")
    found = report(check("extends: team/base.yml\n", "--json"))
    assert (found["agent"], found["mode"]) == ("codex", "audit")


@pytest.mark.no_kernel
@pytest.mark.parametrize(
    "content, warning",
    [
        ("egress: {default: deny, allow: ['*.github.io:443']}", "anyone can publish"),
        ("dns: {default: deny, allow: ['*.herokuapp.com']}", "anyone can publish"),
        ("dns: {default: deny}\negress: {default: deny, allow: [pypi.org]}", "refuses to look up"),
        ("egress: {allow: [pypi.org]}", "limits nothing"),
        ("dns: {default: deny}\nrules: [{id: dns.name, action: alert}]", "denies nothing"),
        ("rules: [{id: t, file: /a/*}]", "none in its subfolders"),
        ("rules: [{id: t, file: /a/b, except: {paths: /a}}]", "leaves out all of '/a/b'"),
        ("rules: [{id: t, file: /a, except: {paths: ~/.aws/x}}]", "has no effect"),
        ("rules: [{id: cred.npm, except: {programs: /usr/bin/node}}]", "whatever the agent"),
        ("rules: [{id: t, file: /a, except: {agents: claude}}]", "'claude-code'"),
        ("rules: [{id: t, file: $AWS_WEB_IDENTITY_TOKEN_FILE}]", "names nothing"),
    ],
)
def test_a_likely_slip_is_a_warning(check, content, warning):
    (found,) = report(check(content, "--json"))["warnings"]
    assert warning in found["message"]
    assert f"p.yaml:{found['line']}:{found['column']}: warning: " in check(content).stdout


@pytest.mark.no_kernel
def test_it_says_what_is_not_protected(check):
    keep = "rules: [{id: t, file: /a, access: delete}]"
    assert "the compat engine refuses rule 't'" in check(keep).stdout
    assert check(keep, "--engine", "compat").returncode == 125
    assert "without the shipped packs: credentials, metadata" in check("extends: none").stdout
    assert "denies nothing" in check("mode: audit").stdout


@pytest.mark.no_kernel
def test_the_manual_s_examples_are_good(check):
    examples = re.findall(r"```yaml\n(.*?)```", (REPO / "docs/policy.md").read_text(), re.S)
    assert len(examples) > 3
    for example in examples:
        assert report(check(example, "--json"))["warnings"] == []


@pytest.mark.sealed_only
def test_a_bad_policy_starts_no_command(user, run):
    assert run("touch good", policy=GOOD).status == 0
    result = run("touch bad", policy=GOOD.replace("action: deny", "action: block"))
    assert result.status == 125
    assert ".yaml:6:13: action cannot be 'block'" in result.stderr
    assert [path.name for path in user.home.iterdir()] == ["good"]


@pytest.mark.sealed_only
def test_compat_takes_a_rule_that_it_cannot_hold_only_as_best_effort(run):
    rule = {"id": "team.keep", "file": "~/keep", "access": "delete"}
    result = run("echo ran", policy={"rules": [rule]})
    assert (result.status, result.stdout) == (125, "")
    assert "cannot hold rule 'team.keep'" in result.stderr
    assert run("echo ran", policy={"rules": [rule | {"best_effort": True}]}).stdout == "ran\n"
