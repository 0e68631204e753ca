"""The sandboxes of agents, as shell scripts that run `sh ~/job` in one, from the folder ~/work.

The bubblewrap arguments follow linux-sandbox-utils.ts of anthropic-experimental/sandbox-runtime,
and linux-sandbox/src of openai/codex. In both the proxy is the agent's own, and so a member.
"""

from harness import REPO

# Runs a server until the script ends, and waits until it takes connections at $1.
SERVE = """
trap 'status=$?; kill $servers; wait; exit $status' EXIT
serve() {
    place=$1; shift
    "$@" >/dev/null 2>&1 &
    servers="$servers $!"
    until probe "socket stream $place; connect-only $place" >/dev/null 2>&1; do sleep 0.05; done
}
"""

PROXY = f"""{SERVE}
bridge=/tmp/bridge-$USER.sock
serve 127.0.0.1:8118 python3 -ISs ~/proxy.py 8118
serve $bridge socat UNIX-LISTEN:$bridge,fork,reuseaddr,unlink-early TCP:127.0.0.1:8118
cd ~/work
"""

INSIDE = f"""{SERVE}
serve 127.0.0.1:3128 socat TCP-LISTEN:3128,fork,reuseaddr UNIX-CONNECT:$1
export http_proxy=http://127.0.0.1:3128
confine $FILTER -- sh ~/job
"""

# Its filter refuses unix sockets unless the settings allow them: FILTER=--no-unix.
CLAUDE_CODE = f"""{PROXY}
bwrap --unshare-net --bind $bridge $bridge --ro-bind / / --bind $PWD $PWD \
    --ro-bind $PWD/.git/hooks $PWD/.git/hooks --ro-bind $PWD/.git/config $PWD/.git/config \
    --tmpfs ~/.ssh --ro-bind /dev/null ~/.netrc \
    --dev /dev --unshare-pid --proc /proc -- sh ~/inside $bridge
"""

# Codex has bridges of its own, which do what socat does.
CODEX = f"""{PROXY}
bwrap --new-session --die-with-parent --ro-bind / / --bind $PWD $PWD --bind /tmp /tmp \
    --ro-bind $PWD/.git $PWD/.git --ro-bind /dev/null $PWD/.codex --dev-bind /dev/null /dev/null \
    --unshare-net --unshare-pid --proc /proc -- sh ~/inside $bridge
"""

LANDLOCK = "cd ~/work && confine --read / --write . --write /dev $FILTER -- sh ~/job"

WORKTREE = """cd ~/work && tree=$(mktemp -d ~/tree-XXXX) && git worktree add -q $tree
cd $tree && sh ~/job"""


def furnish(user, job):
    user.write("job", job)
    user.write("inside", INSIDE)
    user.write("proxy.py", (REPO / "tests/harness/proxy.py").read_text())
    user.write(".gitconfig", "[user]\nname = A\nemail = a@example.org\n")
    user.write(".aws/credentials", "decoy-secret\n")
    user.write(".ssh/id_ed25519")
    user.write(".netrc")
    user.run("git init -q work && git -C work commit -q --allow-empty -m first", check=True)
