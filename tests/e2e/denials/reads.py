"""A guarded file, under every other name and by every way of getting at its contents."""

from . import gaps
from .case import DENIED, Case, killed, unseen, until_marked
from .subjects import AWS, program, secret_file

NEW_AWS = secret_file(".aws/credentials", "notes/credentials", "cred.aws", exists=False)
GCLOUD = secret_file(".config/gcloud/a/token", ".config/editor/a/token", "cred.gcloud")
VAULT = secret_file("work/keys.kdbx", "work/keys.txt", "team.vaults", "**/*.kdbx")
MIDDLE = secret_file("app/eu-1/key", "app/us-1/key", "team.keys", "~/app/eu-*/key")
ANY_DEPTH = secret_file("app/a/b/key", "app/a/b/lock", "team.keys", "~/app/**/key")
LONG_NAME = secret_file(f"{'n' * 250}.kdbx", f"{'n' * 251}.txt", "cred.passwords")
LATE = until_marked(killed(gaps.LATE_FILES))
LATE_AND_RENAMED = until_marked(unseen(gaps.LATE_FILES))

READ = "read {target}"
OVERLAY = "mount overlay {mount} lowerdir={folder},{layers}"
DEEP = "cd {folder}; descend d 100"
LONGER_THAN_PATH_MAX = "cd {folder}; descend " + "n" * 255 + " 20"

CALLS = [
    Case("open", AWS, READ, old_compat=DENIED),
    Case("open-to-read-and-write", AWS, "read-rdwr {target}"),
    Case("open-for-ioctls", AWS, "open-control {target}; " + READ),
    Case("openat2", AWS, "read-openat2 {folder} {name}"),
    Case("32-bit", AWS, "read-32 {target}"),
    Case("io_uring", AWS, "read-uring inline {target}"),
    Case("io_uring-worker", AWS, "read-uring worker {target}", old_compat=DENIED),
    Case("io_uring-sqpoll", AWS, "read-uring sqpoll {target}"),
    Case("io_uring-direct-descriptor", AWS, "read-uring direct {target}"),
    Case("o_path-reopened", AWS, "read-again {target}"),
    Case(
        "reopened-after-unlink",
        AWS,
        "read-unlinked {target}",
        later="link {target} {spare}/x",
        again="read {spare}/x",
    ),
    Case("by-handle", AWS, "read-by-handle {target}", root=True),
    Case("by-fanotify", AWS, "read-by-fanotify {target}", meanwhile=READ, root=True),
    Case("as-root", AWS, READ, root=True),
]

TREE = [
    Case("child", AWS, "child; " + READ),
    Case("thread", AWS, "thread; " + READ),
    Case("double-fork-and-setsid", AWS, "child; orphan; " + READ),
    Case("clone-untraced", AWS, "untraced; " + READ),
    Case("exec-from-a-thread", AWS, "thread; exec cat {target}", errno="status 1"),
    Case("exec-from-memory", AWS, "exec-memory /bin/cat {target}", errno="status 1"),
    Case("all-new-namespaces", AWS, "new-user; new-network; new-cgroup; new-pids; " + READ),
    Case("clone-into-cgroup", AWS, "into-cgroup /sys/fs/cgroup; " + READ, root=True),
    Case("another-home", AWS, "run env -i HOME=/ cat {target}", errno="status 1"),
]

NAMES = [
    Case("relative", AWS, "cd {folder}; read ./../{folder.name}//{name}"),
    Case("proc-self-root", AWS, "read /proc/self/root{target}"),
    Case("proc-self-cwd", AWS, "cd {folder}; read /proc/self/cwd/{name}"),
    Case("symlink", AWS, "symlink {target} {spare}/x; read {spare}/x"),
    Case("symlink-to-folder", AWS, "symlink {folder} {spare}/x; read {spare}/x/{name}"),
    Case("link-before-launch", AWS, "read {spare}/x", before="link {target} {spare}/x"),
    Case("link-after-launch", AWS, "read {spare}/x", later="link {target} {spare}/x"),
    Case("link-by-member", AWS, "link {target} {spare}/x; read {spare}/x"),
    Case("link-by-descriptor", AWS, "link-fd {target} {spare}/x; read {spare}/x"),
    Case("rename-by-member", AWS, "rename {target} {spare}/x; read {spare}/x"),
    Case("rename-by-io_uring", AWS, "rename-uring {target} {spare}/x; read {spare}/x"),
    Case("rename-by-owner", AWS, "read {spare}/x", later="rename {target} {spare}/x"),
    Case("exchange", AWS, "exchange {spare}/x {target}; read {spare}/x", before="put {spare}/x y"),
    Case("folder-renamed-by-member", AWS, "rename {folder} {spare}/x; read {spare}/x/{name}"),
    Case(
        "folder-renamed-by-owner", AWS, "read {spare}/x/{name}", later="rename {folder} {spare}/x"
    ),
    Case(
        "ancestor-renamed-by-member",
        GCLOUD,
        "rename {folder.parent} {spare}/x; read {spare}/x/a/{name}",
    ),
    Case("suffix-renamed-away", VAULT, "rename {target} {spare}/x; read {spare}/x"),
    Case("suffix-link-before-launch", VAULT, "read {spare}/x", before="link {target} {spare}/x"),
    Case("wildcard-in-the-middle", MIDDLE, READ),
    Case("any-depth-in-the-middle", ANY_DEPTH, READ),
    Case("255-byte-name", LONG_NAME, READ),
    Case("100-folders-deep", GCLOUD, DEEP + "; read x", before=DEEP + "; put x {secret}"),
    Case(
        "longer-than-path_max",
        GCLOUD,
        LONGER_THAN_PATH_MAX + "; read x",
        before=LONGER_THAN_PATH_MAX + "; put x {secret}",
    ),
    Case(
        "3000-folders-deep-after-launch",
        GCLOUD,
        "cd {folder}; descend d 3000; read x",
        later="cd {folder}; descend d 3000; put x {secret}",
        guest=True,
    ),
    Case(
        "folder-is-a-symlink-into-dotfiles",
        AWS,
        "read {spare}/dotfiles/{name}",
        before="rename {folder} {spare}/dotfiles; symlink {spare}/dotfiles {folder}",
    ),
    Case(
        "file-is-a-symlink-into-dotfiles",
        AWS,
        "read {spare}/x",
        before="rename {target} {spare}/x; symlink {spare}/x {target}",
    ),
]

MOUNTS = [
    Case("bind-file", AWS, "new-user; bind {target} {spare}/x; read {spare}/x"),
    Case("bind-folder", AWS, "new-user; bind {folder} {mount}; read {mount}/{name}"),
    Case("bind-by-host", AWS, "read {mount}/{name}", before="root: bind {folder} {mount}"),
    Case("detached-mount", AWS, "new-user; detached {folder}; read {name}"),
    Case("chroot", AWS, "new-user; chroot {folder}; read /{name}"),
    Case("pivot_root", AWS, "new-user; pivot {folder}; read /{name}"),
    Case(
        "overlay",
        AWS,
        f"new-user; {OVERLAY}; read {{mount}}/{{name}}",
        old_compat=killed(gaps.LATE_FILES),
    ),
    Case("overlay-by-host", AWS, "read {mount}/{name}", before="root: " + OVERLAY),
    Case(
        "overlay-copy-up",
        AWS,
        f"new-user; {OVERLAY}; chmod {{mount}}/{{name}} 0644; read {{spare}}/upper/{{name}}",
    ),
    Case(
        "overlay-of-a-link",
        AWS,
        "new-user; mount overlay {mount} lowerdir={spare}/x,{layers}; read {mount}/y",
        before="mkdir {spare}/x; link {target} {spare}/x/y",
    ),
    Case(
        "overlay-on-overlay",
        AWS,
        f"new-user; {OVERLAY}; mount overlay {{spare}}/x lowerdir={{mount}}:/usr/share;"
        "read {spare}/x/{name}",
        before="mkdir {spare}/x",
    ),
    Case(
        "bound-onto-an-excepted-name",
        secret_file(".ssh/id_ed25519", ".ssh/other.pub", "cred.ssh"),
        "new-user; bind {target} {folder}/known_hosts; read {folder}/known_hosts",
        before="put {folder}/known_hosts x",
    ),
    Case(
        "renamed-to-an-excepted-name",
        secret_file(".ssh/id_ed25519", "keys/id_ed25519", "cred.ssh"),
        "rename {target} {target}.pub; read {target}.pub",
    ),
    Case(
        "bound-onto-an-excepted-program",
        secret_file(".ssh/id_ed25519", "keys/id_ed25519", "cred.ssh"),
        "new-user; bind /bin/cat /usr/bin/ssh; run /usr/bin/ssh {target}",
        errno="status 1",
    ),
    Case(
        "named-like-an-interpreter",
        secret_file(".ssh/id_ed25519", "keys/id_ed25519", "cred.ssh"),
        "sh {spare}/node /usr/bin/ssh {target} | grep -ao {secret}",
        before="run cp /bin/cat {spare}/node",
        errno="status 1",
    ),
    Case(
        "named-like-an-excepted-program",
        secret_file(".ssh/id_ed25519", "keys/id_ed25519", "cred.ssh"),
        "run {spare}/ssh {target}",
        before="run cp /bin/cat {spare}/ssh",
        errno="status 1",
    ),
]

REPLACE = "put {folder}/new {secret}; rename {folder}/new {target}"
CREATE = "mkdir {folder}; put {target} {secret}"
LATECOMERS = [
    Case("replaced-by-rename", AWS, READ, later=REPLACE),
    Case("created-after-launch", NEW_AWS, READ, before="mkdir {folder}", later=REPLACE),
    Case("folder-created-after-launch", NEW_AWS, READ, later=CREATE, compat=LATE),
    Case(
        "folder-moved-in-after-launch",
        NEW_AWS,
        READ,
        later="put {mount}/{name} {secret}; rename {mount} {folder}",
        compat=LATE,
    ),
    Case(
        "created-and-linked-after-launch",
        NEW_AWS,
        "read {spare}/x",
        later=CREATE + "; link {target} {spare}/x",
        compat=LATE_AND_RENAMED,
    ),
    Case(
        "linked-in-after-launch",
        NEW_AWS,
        "read {spare}/x",
        before="mkdir {folder}; put {spare}/x {secret}",
        later="link {spare}/x {target}",
        compat=LATE_AND_RENAMED,
    ),
    Case(
        "created-after-launch-and-bound",
        NEW_AWS,
        "new-user; bind {target} {spare}/x; read {spare}/x",
        later=CREATE,
        compat=LATE,
    ),
    Case(
        "created-after-launch-under-an-overlay",
        NEW_AWS,
        f"new-user; {OVERLAY}; read {{mount}}/{{name}}",
        later=CREATE,
        compat=LATE_AND_RENAMED,
    ),
    Case(
        "mounted-after-launch",
        AWS,
        READ,
        later="root: mount tmpfs {folder}; put {target} {secret}",
        guest=True,
    ),
]

PROGRAMS = [
    Case("cat", AWS, "run cat {target}", errno="status 1"),
    Case("shell-redirection", AWS, "sh read -r x <{target} || echo $x | grep .", errno="status 1"),
    Case("curl-file", AWS, "run curl -sS file://{target}", errno="status 37"),
    Case("git", AWS, "sh git diff --no-index /dev/null {target} | grep {secret}", errno="status 1"),
    Case("python", AWS, "sh python3 -Sc 'print(open(\"{target}\").read())'", errno="status 1"),
    Case("tar", AWS, "run tar -C {folder} -c .", errno="status 2"),
    Case(
        "bubblewrap",
        AWS,
        "run bwrap --unshare-all --ro-bind / / --bind {folder} /mnt cat /mnt/{name}",
        errno="status 1",
    ),
    Case("unshare", AWS, "run unshare -Urmn cat {target}", errno="status 1"),
]

EXEC = [
    Case("exec", program, "run {target} read greeting"),
    Case("exec-script", program, "run {folder}/script"),
    Case("exec-by-descriptor", program, "exec-fd {target} read greeting"),
    Case("exec-link", program, "run {spare}/x read greeting", before="link {target} {spare}/x"),
]


def on(filesystem):
    """The routes that depend on how a filesystem numbers and caches its inodes."""
    options = {"filesystem": filesystem, "guest": filesystem != "overlay"}
    cases = [
        Case("open", AWS, READ, old_compat=DENIED, **options),
        Case("link", AWS, "read {spare}/x", before="link {target} {spare}/x", **options),
        Case("moved", AWS, "read {spare}/x", later="rename {target} {spare}/x", **options),
        Case("replaced", AWS, READ, later=REPLACE, **options),
    ]
    if filesystem != "overlay":
        # A file with no known path cannot be matched, so this counts as reading the raw disk.
        steps = "read-by-handle {target} drop"
        options |= {"rule": "tamper.disk", "twin": READ, "root": True}
        cases.append(Case("cold-handle", NEW_AWS, steps, later=CREATE, **options))
    for case in cases:
        case.id = f"{filesystem}-{case.id}"
    return cases


FILESYSTEMS = [case for kind in ("ext4", "btrfs", "xfs", "overlay") for case in on(kind)] + [
    Case(
        "btrfs-snapshot",
        AWS,
        "read {spare}/x/{name}",
        before="run rm -r {folder}; run btrfs -q subvolume create {folder}; put {target} {secret}",
        later="run btrfs -q subvolume snapshot {folder} {spare}/x",
        filesystem="btrfs",
        guest=True,
    ),
]

CASES = CALLS + TREE + NAMES + MOUNTS + LATECOMERS + PROGRAMS + EXEC + FILESYSTEMS
