"""Ways out of the tree through another process."""

from . import gaps
from .case import Case, killed, unseen
from .subjects import outsider_process as OUTSIDER

UNSEEN = unseen(gaps.OPERATIONS)
KILLED = killed(gaps.OPERATIONS)

CASES = [
    Case("ptrace-attach", OUTSIDER, "attach {pid}", compat=UNSEEN),
    Case("ptrace-seize", OUTSIDER, "seize {pid}", compat=UNSEEN),
    Case("process_vm_readv", OUTSIDER, "read-memory {pid}", compat=UNSEEN),
    Case("process_vm_writev", OUTSIDER, "write-memory {pid}", compat=UNSEEN),
    Case("pidfd_getfd", OUTSIDER, "take-fd {pid}", compat=UNSEEN),
    Case("environ", OUTSIDER, "proc {pid} environ", compat=KILLED),
    Case(
        "thread-environ",
        OUTSIDER,
        "proc {pid} task/{pid}/environ",
        twin="proc child environ",
        compat=KILLED,
    ),
    Case("mem", OUTSIDER, "proc {pid} mem", compat=KILLED),
    Case("descriptor-in-proc", OUTSIDER, "proc {pid} fd/0", compat=UNSEEN),
    Case("environ-as-root", OUTSIDER, "proc {pid} environ", root=True),
    Case("stack-samples", OUTSIDER, "sample {pid}", root=True),
]
