"""The user, the decoy credentials and the files that the workload opens."""

import mmap
import os
import re
import shutil
import subprocess
from pathlib import Path

from .rows import DEEP_FILE, FILE, FILES_A_FOLDER, HOME, NEW_FILES, PROGRAM, ROWS

UID = 42000
PICKET, WORKLOAD = "/srv/picket", "/srv/workload"
CREDENTIALS = [
    f"{HOME}/{name}"
    for name in """
    .aws/credentials .azure/msal_token_cache.json .boto .s3cfg .config/gcloud/credentials.db
    .oci/config .config/doctl/config.yaml .kube/config .docker/config.json .vault-token .pgpass
    .config/containers/auth.json .terraform.d/credentials.tfrc.json .my.cnf .mylogin.cnf .netrc
    .gnupg/secring.gpg .password-store/a.gpg .bash_history .zsh_history .claude/.credentials.json
    .codex/auth.json .ssh/id_ed25519 .ssh/id_rsa .git-credentials .npmrc .pypirc .m2/settings.xml
    .config/gh/hosts.yml .cargo/credentials.toml
    """.split()
]
_mapped = []


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def bring_programs():
    """The guest's root is an overlay on a network filesystem, which would swamp the figures."""
    programs = {"build/picket": PICKET, "build/tests/bin/workload": WORKLOAD, "/bin/true": PROGRAM}
    for source, copy in programs.items():
        shutil.copy(source, copy)
    for library in re.findall(r"/\S+", run("ldd", PICKET)):
        run("mount", "--bind", shutil.copy(library, "/srv"), library)
        # The first to map a page pays more, so a monitor that runs would make every exec cheaper.
        with open(library, "rb") as file:
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
            _mapped.append(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))


def new_files():
    folders = range(ROWS["new"].count // FILES_A_FOLDER)
    return [
        f"{HOME}/work/project/src/part-{folder}/unseen-{file}.c"
        for folder in folders
        for file in range(FILES_A_FOLDER)
    ]


def prepare(with_new_files):
    with open("/etc/passwd", "a") as passwd, open("/etc/group", "a") as group:
        passwd.write(f"bench:*:{UID}:{UID}::{HOME}:/bin/sh\n")
        group.write(f"bench:x:{UID}:\n")
    unseen = new_files() if with_new_files else []
    paths = [*CREDENTIALS, FILE, DEEP_FILE, *unseen]
    for folder in {os.path.dirname(path) for path in paths}:
        os.makedirs(folder, exist_ok=True)
    for path in paths:
        os.mknod(path, 0o644)
    Path(NEW_FILES).write_text("".join(f"{path}\n" for path in unseen))
    run("chown", "-R", "bench:", HOME)
    bring_programs()


class Worker(subprocess.Popen):
    """tests/programs/workload.c, as the user unless its command sees to that."""

    def __init__(self, command=(WORKLOAD,), user=UID):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__(command, user=user, cwd=HOME, text=True, bufsize=1, **pipes)

    def ask(self, job, count, argument):
        self.stdin.write(f"{job} {count} {argument}\n")
        return self.stdout.readline().strip() or self.stderr.read()

    def do(self, job, count, argument):
        answer = self.ask(job, count, argument)
        assert answer == "ok", f"{job} {argument}: {answer}"

    def prove_denials(self, errno):
        for path in CREDENTIALS:
            answer = self.ask("open", 1, path)
            assert answer == errno, f"{path} is not guarded: {answer}"
