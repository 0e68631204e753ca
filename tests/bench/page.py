"""usage: cd tests && python3 -m bench.page

Times the HTML report of 100,000 events in headless Chromium. Needs a build with -DPICKET_TESTS=ON.
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path

from harness.browser import Browser
from harness.place import BUILD

# Each includes the layout that follows from it.
STEPS = {
    "first search": "search.value = 'header7'; search.dispatchEvent(new Event('input'))",
    "next search": "search.value = 'unit12'; search.dispatchEvent(new Event('input'))",
    "reset": "reset.click()",
    "zoom": "document.getElementById('zoom-in').click()",
}

with tempfile.TemporaryDirectory() as name:
    state, page = Path(name, "state"), Path(name, "report.html")
    subprocess.run([BUILD / "tests/bench_record", state, "110000"], check=True, capture_output=True)
    query = ["report", "--format", "html", "--state", state, "--session", "s-000000000002"]
    page.write_bytes(subprocess.check_output([BUILD / "picket", *query]))
    with contextlib.closing(Browser(Path(name, "profile"))) as browser:
        browser.open(page)
        opened = browser.script("return performance.getEntriesByType('navigation')[0].duration")
        print(f"{browser.text('#count')}, {page.stat().st_size >> 20} MiB, open: {opened:.0f} ms")
        for step, source in STEPS.items():
            timed = f"const t = performance.now(); {source}; document.body.offsetHeight;"
            print(f"{step}: {browser.script(timed + 'return performance.now() - t'):.0f} ms")
