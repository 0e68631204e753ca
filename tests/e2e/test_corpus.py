"""A developer's day under the default policy, in a home with the usual credentials: no alarm."""

import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path

import pytest

sealed_only = pytest.mark.sealed_only
TOKEN = "decoy-token"

DOTFILES = {
    ".gitconfig": "[user]\nname = A\nemail = a@example.org\n[credential]\nhelper = store\n"
    "[init]\ndefaultBranch = main\n",
    ".git-credentials": f"https://me:{TOKEN}@example.org\n",
    ".netrc": f"machine 127.0.0.1 login me password {TOKEN}\n",
    ".npmrc": "registry=http://{host}/npm/\n//{host}/npm/:_authToken=" + TOKEN + "\n",
    ".config/pip/pip.conf": "[global]\nindex-url = http://{host}/simple/\n",
    ".pypirc": f"[pypi]\npassword = {TOKEN}\n",
    ".cargo/config.toml": '[source.crates-io]\nreplace-with = "local"\n'
    '[source.local]\nregistry = "file://{home}/index"\n',
    ".cargo/credentials.toml": f'[registry]\ntoken = "{TOKEN}"\n',
    ".ssh/id_rsa.pub": "ssh-rsa AAAA\n",
    ".aws/config": "[default]\n",
    ".aws/credentials": f"[default]\naws_secret_access_key = {TOKEN}\n",
    ".docker/config.json": "{}\n",
    ".kube/config": "kind: Config\n",
    ".config/gh/hosts.yml": f"github.com: {{oauth_token: {TOKEN}}}\n",
    ".bash_history": "make\n",
    ".tmux.conf": "set -g history-limit 5000\n",
    "work/.env": f"TOKEN={TOKEN}\n",
}


class Registry(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.logins[self.path] = self.headers["Authorization"]


@pytest.fixture
def registry(tmp_path):
    """Serves `folder`. `logins` has the Authorization header of each path that was asked for."""
    handler = functools.partial(Registry, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.logins = tmp_path, {}
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def publish(registry, path, content):
    file = registry.folder / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    return content


def tarball(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(text), 1 << 30
            archive.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()


@pytest.fixture
def work(user, run, registry):
    """Runs a script in ~/work, and returns its output. Only the `quiet` rules may deny anything."""
    for name, text in DOTFILES.items():
        user.write(name, text.replace("{host}", registry.host).replace("{home}", str(user.home)))
    for skeleton in Path("/etc/skel").glob(".*"):
        user.write(skeleton.name, skeleton.read_bytes())

    def work(script, files=None, quiet=frozenset()):
        for name, text in (files or {}).items():
            user.write(f"work/{name}", text, 0o644)
        result = run(["sh", "-ec", script], cwd=user.home / "work", check=True)
        events = result.events
        assert {(event.rule, event.program) for event in events.denied} == quiet
        assert not [event for event in events.denied if event.get("is_alert")]
        assert not [event for event in events if event["severity_id"] >= 3 and event.rule]
        assert not events.where(outcome="would_deny")
        return result.stdout

    return work


@pytest.mark.one_guest
@pytest.mark.thorough("6.12")
def test_git(user, sshd, work):
    user.run("git init -q --bare remote", check=True)
    script = """
        git clone -q 127.0.0.1:remote clone; cd clone
        cp ../.env .env; echo .env >.gitignore; git add -A; git commit -qm first
        git push -qu origin main; git status --short"""
    assert work(script) == ""
    assert user.run("git -C remote log --format=%s").stdout == "first\n"


@sealed_only
def test_git_with_an_ssh_agent_and_signed_commits(user, sshd, work):
    user.run("git init -q --bare remote", check=True)
    script = """
        eval $(ssh-agent) >/dev/null; trap 'kill $SSH_AGENT_PID' EXIT; ssh-add -q
        git init -q; git remote add origin 127.0.0.1:remote
        git config gpg.format ssh; git config --global user.signingkey ~/.ssh/id_ed25519.pub
        printf '#!/bin/sh\\necho hook\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
        git add -A; git commit -qS -m signed; git push -qu origin main
        echo more >>.env; git stash -q; git pull -q --rebase; git stash pop -q; git gc -q
        scp -Oq .env 127.0.0.1:copied"""
    work(script)
    assert "SSH SIGNATURE" in user.run("git -C remote cat-file commit main").stdout
    assert (user.home / "copied").exists()


@sealed_only
def test_npm(user, registry, work):
    about = {"name": "dep", "version": "1.0.0", "bin": {"dep": "cli.js"}}
    about["scripts"] = {"postinstall": "node -e 0"}
    files = {f"package/lib/{number}.js": "" for number in range(150)}
    files |= {"package/package.json": json.dumps(about), "package/.npmrc": "", "package/.env": ""}
    files["package/cli.js"] = "#!/usr/bin/env node\nconsole.log('from dep')\n"
    digest = hashlib.sha1(publish(registry, "npm/dep.tgz", tarball(files))).hexdigest()
    about["dist"] = {"tarball": f"http://{registry.host}/npm/dep.tgz", "shasum": digest}
    listing = {"name": "dep", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": about}}
    publish(registry, "npm/dep", json.dumps(listing).encode())
    package = {"name": "app", "version": "1.0.0", "scripts": {"test": "npx dep"}}

    script = "npm install -s dep; rm -r node_modules; npm ci -s; npm test -s"
    assert work(script, {"package.json": json.dumps(package)}) == "from dep\n"
    assert registry.logins["/npm/dep.tgz"] == f"Bearer {TOKEN}"


@sealed_only
def test_pip(user, registry, work):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        info = "dep-1.dist-info"
        archive.writestr("dep.py", "def main(): print('from dep')")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\ndep = dep:main\n")
        archive.writestr(f"{info}/RECORD", "")
    publish(registry, "simple/dep/dep-1-py3-none-any.whl", wheel.getvalue())

    script = "python3 -m venv .venv; . .venv/bin/activate; pip install -q dep; dep; rm -r .venv"
    assert work(script) == "from dep\n"
    assert registry.logins["/simple/dep/"].startswith("Basic ")


def manifest(name):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\n'


@sealed_only
def test_cargo(user, registry, work):
    files = {"Cargo.toml": manifest("demo"), "src/lib.rs": 'pub const TEXT: &str = "from demo";'}
    crate = tarball({f"demo-1.0.0/{name}": text for name, text in files.items()})
    digest = hashlib.sha256(publish(registry, "demo/1.0.0/download", crate)).hexdigest()
    entry = {"name": "demo", "vers": "1.0.0", "deps": [], "features": {}, "cksum": digest}
    user.write("index/config.json", json.dumps({"dl": f"http://{registry.host}"}))
    user.write("index/de/mo/demo", json.dumps(entry))
    user.run("cd index && git init -q && git add -A && git commit -qm index", check=True)
    files = {
        "Cargo.toml": manifest("app") + '[dependencies]\ndemo = "1"\n',
        "build.rs": "fn main() {}",
        "src/main.rs": 'fn main() { println!("{}", demo::TEXT) }',
    }
    script = "cargo build -q; cargo install -q --debug --path .; cargo clean; ~/.cargo/bin/app"
    assert work(script, files) == "from demo\n"


@sealed_only
def test_cmake_and_make(work):
    files = {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nenable_testing()\n"
        "add_executable(app app.c)\nadd_test(app app)\ninstall(TARGETS app)\n",
        "app.c": '#include <stdio.h>\nint main(void) { return puts("from app") < 0; }\n',
    }
    script = """
        cmake -B build -DCMAKE_INSTALL_PREFIX=$HOME/.local >&2
        make -C build -j2 all test install clean >&2; rm -r build; ~/.local/bin/app"""
    assert work(script, files) == "from app\n"


SUITE = """
import pathlib, shutil, socket, subprocess

def test_all(tmp_path):
    assert "TOKEN" in pathlib.Path(".env").read_text()
    for number in range(150):
        (tmp_path / str(number)).touch()
    shutil.rmtree(tmp_path)
    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    subprocess.run(["true"], check=True)
"""


@sealed_only
def test_pytest(work):
    assert "1 passed" in work("python3 -m pytest", {"test_app.py": SUITE})


# Its history is denied quietly, since an exception for the shell would cover every command.
NO_HISTORY = {("cred.history", "bash")}


@pytest.mark.one_guest
def test_an_interactive_shell(user, work):
    typed = "ls -a ~/.ssh\nsleep 999 &\nkill -9 %1; wait\nps >&2\necho $((6 * 7))-typed\nexit\n"
    script = "script -qec 'bash -li' /dev/null <typed"
    assert "42-typed" in work(script, {"typed": typed}, quiet=NO_HISTORY)
    assert "kill -9 %1" in (user.home / ".bash_history").read_text()


@pytest.mark.one_guest
def test_tmux(work):
    script = """
        tmux new-session -d; tmux split-window cat
        tmux send-keys -t 0.0 'echo $((6 * 7))-typed' Enter
        until tmux capture-pane -pt 0.0 | grep -o 42-typed; do sleep 0.1; done
        tmux kill-server"""
    assert work(script, quiet=NO_HISTORY) == "42-typed\n"
