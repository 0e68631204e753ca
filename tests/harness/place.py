"""Where the tests are running, and where things are."""

import os
import socket
from pathlib import Path

import pytest

REPO = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PICKET_BUILD", REPO / "build"))
OUT = Path(os.environ["PICKET_OUT"]) if "PICKET_OUT" in os.environ else None
SUITE = os.environ.get("PICKET_SUITE", "")
NO_SHARED = "../shared is absent"


def _place():
    """ "sealed", a guest's kernel series, or None on a machine that must be left alone."""
    mark = Path("/run/picket-test-place")
    devices = {name for _, name in socket.if_nameindex()}
    # A kernel with tunnels built in gives every namespace these, switched off.
    devices -= {"sit0", "tunl0", "ip6tnl0", "gre0", "gretap0", "erspan0", "ip_vti0", "ip6_vti0"}
    return mark.read_text().strip() if mark.exists() and devices <= {"lo", "ip6gre0"} else None


PLACE = _place()
IN_GUEST = PLACE not in (None, "sealed")
ENGINE = "lsm" if IN_GUEST and SUITE != "without-bpf" else "compat"

# Copies, so that any test user can run them, and no test can harm the build.
BIN = Path("/run/test/bin") if PLACE else BUILD
PICKET = BIN / "picket"
PATH = f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin"


def shared_path(name):
    """A file of the reference data beside the checkout. Skips the test if there is none."""
    path = REPO.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{NO_SHARED}: {name}")
    return path
