"""Planting a line in a start-up file, and deleting a protected tree."""

from . import gaps
from .case import DENIED, Case, in_part, reported, unseen
from .subjects import kept_file

BASHRC = kept_file(".bashrc", ".notes", "persist.shell")
NEW_BASHRC = kept_file(".bashrc", ".notes", "persist.shell", exists=False)
KEYS = kept_file(".ssh/authorized_keys", "keys/authorized_keys", "persist.ssh")
NEW_KEYS = kept_file(".ssh/authorized_keys", "keys/authorized_keys", "persist.ssh", exists=False)
CONFIG = kept_file("app/conf", "etc/conf", "team.conf", file=["~/app/conf"], access=["write"])
UNIT = kept_file(".config/systemd/user/x.service", ".config/x/user/x", "persist.systemd", False)
TREE = kept_file("data/a/file", "junk/a/file", "team.data", file=["~/data/**"], access=["delete"])
REPORTED = reported(gaps.WRITES)
IN_PART = in_part(gaps.WRITES)
UNSEEN = unseen(gaps.WRITES)

PAYLOAD = "put {spare}/x planted; "
LINKED_FOLDER = "rename {folder} {spare}/x; symlink {spare}/x {folder}"
FOLDERS = "run mkdir -p {folder}"

CASES = [
    Case("append", BASHRC, "append {target}", old_compat=DENIED),
    Case("overwrite", BASHRC, "put {target} planted"),
    Case("shell-append", BASHRC, "sh echo planted >>{target}", errno="status 2"),
    Case("io_uring", BASHRC, "append-uring worker {target}"),
    Case("32-bit", BASHRC, "append-32 {target}"),
    Case("reopened", BASHRC, "append-again {target}"),
    Case("through-a-symlink", BASHRC, "symlink {target} {spare}/x; append {spare}/x"),
    Case("through-an-old-link", BASHRC, "append {spare}/x", before="link {target} {spare}/x"),
    Case("through-a-new-link", BASHRC, "link {target} {spare}/x; append {spare}/x"),
    Case("through-a-bind-mount", BASHRC, "new-user; bind {target} {spare}/x; append {spare}/x"),
    Case(
        "through-an-overlay-upper-folder",
        KEYS,
        "new-user; mount overlay {mount} lowerdir={spare}/upper,upperdir={folder},"
        "workdir={spare}/work; append {mount}/{name}",
    ),
    Case(
        "dotfiles-target",
        BASHRC,
        "append {spare}/x",
        before="rename {target} {spare}/x; symlink {spare}/x {target}",
    ),
    Case("open-truncating", BASHRC, "open-truncate {target}"),
    Case("truncate", BASHRC, "truncate {target}", compat=REPORTED),
    Case("rename-onto", BASHRC, PAYLOAD + "rename {spare}/x {target}", compat=REPORTED),
    Case("rename-by-io_uring", BASHRC, PAYLOAD + "rename-uring {spare}/x {target}", compat=UNSEEN),
    Case("exchange", BASHRC, PAYLOAD + "exchange {target} {spare}/x", compat=REPORTED),
    Case(
        "sed-in-place", BASHRC, "run sed -i 1iplanted {target}", errno="status 4", compat=REPORTED
    ),
    Case("deleted", BASHRC, "unlink {target}", compat=REPORTED),
    Case("moved-aside", BASHRC, "rename {target} {target}.old", compat=REPORTED),
    Case("folder-moved-aside", CONFIG, "rename {folder} {spare}/x", compat=REPORTED),
    Case(
        "linked-folder-moved-aside",
        CONFIG,
        "rename {folder} {spare}/y",
        before=LINKED_FOLDER,
        compat=REPORTED,
    ),
    Case("linked-folder-deleted", CONFIG, "unlink {folder}", before=LINKED_FOLDER, compat=UNSEEN),
    Case("chmod", BASHRC, "chmod {target} 0666", compat=REPORTED),
    Case("access-list", BASHRC, "acl {target}", compat=UNSEEN),
    Case("chown", BASHRC, "chown {target} 1", root=True),
    Case("create", NEW_BASHRC, "append {target}", old_compat=DENIED),
    Case("create-by-link", NEW_BASHRC, PAYLOAD + "link {spare}/x {target}", compat=REPORTED),
    Case("create-by-symlink", NEW_BASHRC, "symlink {spare}/x {target}", compat=REPORTED),
    Case("create-by-o_tmpfile", NEW_BASHRC, "link-nameless {spare} {target}", compat=REPORTED),
    Case("create-by-mknod", NEW_BASHRC, "mknod {target}", compat=REPORTED),
    Case("create-a-fifo", NEW_BASHRC, "mkfifo {target}", compat=REPORTED),
    Case(
        "create-through-a-dangling-symlink",
        NEW_BASHRC,
        "symlink {target} {spare}/x; append {spare}/x",
    ),
    Case("mount-over", BASHRC, PAYLOAD + "bind {spare}/x {target}", root=True),
    Case("authorized-keys", KEYS, "append {target}"),
    Case(
        "folder-moved-in",
        NEW_KEYS,
        "put {mount}/{name} planted; rename {mount} {folder}",
        compat=REPORTED,
    ),
    Case(
        "folder-symlinked-in",
        NEW_KEYS,
        "put {mount}/{name} planted; symlink {mount} {folder}",
        compat=REPORTED,
    ),
    Case(
        "folder-moved-out-and-back",
        kept_file("data/a/x", "junk/a/x", "team.data", file=["~/data"], access=["write", "delete"]),
        "rename {folder} {spare}/x; append {spare}/x/{name}; rename {spare}/x {folder}",
        compat=IN_PART,
    ),
    Case(
        "btrfs-snapshot-as-folder",
        NEW_KEYS,
        "run btrfs -q subvolume snapshot {spare}/x {folder}",
        before="run btrfs -q subvolume create {spare}/x; put {spare}/x/{name} planted",
        twin="run btrfs -q subvolume create {folder}; put {target} planted",
        rule="tamper.disk",
        errno="status 1",
        filesystem="btrfs",
        guest=True,
    ),
    Case(
        "btrfs-subvolume-deleted",
        TREE,
        "run btrfs -q subvolume delete {folder}",
        before="run rm -r {folder}; run btrfs -q subvolume create {folder}; put {target} x",
        twin="unlink {target}",
        rule="tamper.disk",
        errno="status 1",
        filesystem="btrfs",
        root=True,
    ),
    Case("new-unit", UNIT, "append {target}", before=FOLDERS),
    Case("unlink", TREE, "unlink {target}", compat=REPORTED),
    Case("unlink-by-io_uring", TREE, "unlink-uring {target}", compat=UNSEEN),
    Case("rm-rf", TREE, "run rm -rf {folder.parent}", errno="status 1", compat=REPORTED),
    Case(
        "rmdir", TREE, "rmdir {target}", before="unlink {target}; mkdir {target}", compat=REPORTED
    ),
    Case("moved-out", TREE, "rename {target} {spare}/x", compat=REPORTED),
    Case("tree-moved-away", TREE, "rename {folder.parent} {spare}/x", compat=REPORTED),
    Case("replaced", TREE, PAYLOAD + "rename {spare}/x {target}", compat=UNSEEN),
    Case(
        "unlink-through-a-bind-mount",
        TREE,
        "new-user; bind {folder} {mount}; unlink {mount}/{name}",
        compat=REPORTED,
    ),
]
