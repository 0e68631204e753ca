"""The pytest hooks that pick each place's tests, and that report results to tests/run."""

import os
import signal

import pytest

from .place import IN_GUEST, NO_SHARED, OUT, PLACE, SUITE
from .waiting import LIMIT

TEST_LIMIT = 4 * LIMIT
EXCUSES = [NO_SHARED, "Maven Central is out of reach", "micromamba is absent"]


def is_left_out_when_brief(marks):
    if "thorough" in marks:
        return SUITE in marks["thorough"].args
    # What both guests would run, 6.12 runs alone.
    return SUITE == "6.1" and "one_guest" not in marks


def belongs_here(item):
    marks = {mark.name: mark for mark in item.iter_markers()}
    if "PICKET_BRIEF" in os.environ and is_left_out_when_brief(marks):
        return False
    if SUITE == "soak":
        return "soak" in marks
    if "agents" in marks or SUITE.startswith("agents"):
        wanted = "agents" in marks and SUITE.startswith("agents")
        return wanted and (not IN_GUEST or marks["agents"].kwargs.get("in_guest"))
    for suite in ("kafka", "containers"):
        if SUITE == suite or suite in marks:
            return SUITE == suite and suite in marks
    if SUITE == "without-bpf":
        return "without_bpf" in marks or "also_without_bpf" in marks
    if "without_bpf" in marks:
        return False
    if not IN_GUEST:
        return "guest_only" not in marks
    if "one_guest" in marks and PLACE != (marks["one_guest"].args or ["6.12"])[0]:
        return False
    return "sealed_only" not in marks and "no_kernel" not in marks


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not belongs_here(item)])
    items[:] = filter(belongs_here, items)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if not PLACE and not item.get_closest_marker("no_kernel"):
        pytest.exit(f"{item.nodeid} runs only in a seal or a guest: use tests/run", returncode=2)
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"took more than {TEST_LIMIT} s"))
    signal.alarm(TEST_LIMIT)


def _refuse_skip(report):
    excused = any(excuse in str(report.longrepr) for excuse in EXCUSES)
    excused &= os.environ.get("CI") != "true"
    if report.skipped and not excused:
        report.outcome = "failed"
        report.longrepr = f"unexpected skip: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    _refuse_skip(report)
    # At once, since a guest that is stopped at its time limit prints no summary.
    if report.failed and IN_GUEST:
        lines = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
        terminal = item.config.pluginmanager.get_plugin("terminalreporter")
        terminal.write(f"\nFAILED {report.nodeid} {''.join(lines[:1])[:400]}\n", flush=True)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    _refuse_skip((yield).get_result())


def pytest_terminal_summary(terminalreporter):
    signal.alarm(0)
    results = {}
    for outcome in ("passed", "skipped", "failed", "error"):
        for report in terminalreporter.stats.get(outcome, []):
            results[report.nodeid] = "failed" if outcome == "error" else outcome
    if OUT:
        lines = [f"{outcome} tests/{test}\n" for test, outcome in results.items()]
        (OUT / "results").write_text("".join(lines))
