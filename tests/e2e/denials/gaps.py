"""The ids of compat's gaps, as a session's start event and `doctor` list them."""

LATE_FILES = "late-files"
WRITES = "writes"
SOCKETS = "sockets"
OPERATIONS = "operations"
MPTCP = "mptcp"
ROOT = "root"
DESCRIPTORS = "descriptors"

ALL = {LATE_FILES, WRITES, SOCKETS, OPERATIONS, MPTCP, ROOT, DESCRIPTORS}
