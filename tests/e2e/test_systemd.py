"""The shipped unit's limits on compat. test_package.py runs the unit itself, on lsm."""

import re

import pytest
from harness import PICKET, REPO, ROOT, wait_for
from sessions import status


@pytest.mark.sealed_only
def test_compat_works_with_the_units_capabilities(new_picket, user):
    names = re.findall(r"CAP_(\w+)", (REPO / "deploy/picket.service").read_text())
    bounds = "--bounding-set=-all" + "".join(f",+{name.lower()}" for name in names)
    picket = new_picket()
    daemon = ["setpriv", "--no-new-privs", bounds, PICKET, "daemon", "--state", picket.state]
    picket.daemon = ROOT.popen(daemon)
    wait_for(lambda: status(picket)["enforcing"], "the daemon")
    result = picket.run(["cat", user.write(".aws/credentials")], caller=user)
    assert result.status == 1 and result.events.denied
    assert not [gap for gap in result.events[0].at("unmapped.gaps") if gap.startswith("scan")]
