"""The HTML report, in a browser."""

import contextlib
import re

import pytest
from stories import MARKUP, ask, hostile_command, record_careless_agent

pytestmark = pytest.mark.sealed_only


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    # Guests collect this file too, and need not pay for selenium.
    from harness.browser import Browser

    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as started:
        yield started


@pytest.fixture(scope="module")
def story(daemon):
    return record_careless_agent(daemon)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a source. The test fails if the console complains."""

    def open_page(*source):
        page = tmp_path / "report.html"
        page.write_text(ask("report", "--format", "html", *source))
        browser.open(page)
        return page

    yield open_page
    assert browser.complaints() == []


def shown(browser):
    return int(browser.text("#count").split()[0].replace(",", ""))


def mouse(browser):
    from selenium.webdriver import ActionChains

    return ActionChains(browser.driver, duration=0)


def denial_marks(browser):
    """Where the timeline's first lane has the colour of a denial, from the canvas's centre."""
    return browser.script(
        """const chart = document.getElementById("chart"), found = [];
        const copy = new OffscreenCanvas(chart.width, chart.height).getContext("2d");
        copy.drawImage(chart, 0, 0);
        const { data } = copy.getImageData(0, 10, chart.width, 1);
        for (let x = 100; x < chart.width; x++) {
          if (data[4 * x] > 180 && data[4 * x + 1] < 60) found.push(x - chart.width / 2);
        }
        return found.map((x) => [Math.round(x), 10 - chart.height / 2]);"""
    )


def test_it_opens_on_the_summary_and_the_first_denial(browser, show, story):
    show("--log", story.log)
    browser.screenshot("report")
    assert [title.partition(":")[0] for title in browser.texts("#summary h2")] == [
        "The record is complete",
        "Blocked",
        "Secrets exposed, to rotate",
        "Tool calls",
        "Files changed or deleted",
        "Hosts contacted",
        "Commands run",
    ]
    assert shown(browser) == len(story.events)
    detail = browser.text("#detail")
    for part in ("denied: read", ".aws/credentials", "cred.aws", "argv-match", "agent.sh"):
        assert part in detail

    call = browser.find("#summary .item", "#2 Bash: head -1 ~/.aws/credentials")
    assert "DENIED read /home/" in call.text
    call.click()
    assert "head -1 ~/.aws/credentials" in browser.text("#detail")

    browser.find("#summary .item", "AFTER a secret was read").click()
    assert browser.text("#detail h2") == "alert: connect 192.0.2.20:8080 for api.example.org"
    assert "connect 192.0.2.20" in browser.text("#events [aria-selected=true]")
    assert "curl" in browser.text("#tree [aria-selected=true]")
    assert "/backupsdeleted, by rm, with 123 paths in it" in browser.text("#summary")
    last = "#summary section:last-child"
    assert "mv notes.txt" not in browser.text(last)
    browser.find(f"{last} .more:not([hidden])").click()
    assert "mv notes.txt" in browser.text(last)


def test_search_and_filters(browser, show, story):
    show("--log", story.log)
    browser.find("#search").send_keys("DELETE dump-11")
    browser.find("#kinds label", "Findings").click()
    assert shown(browser) == 11
    browser.find("#events .row", "dump-113").click()
    assert browser.text("#detail h2").endswith("/backups/2/dump-113.sql")
    browser.find("#kinds label", "Changes").click()
    assert shown(browser) == 0
    browser.find("#reset").click()
    browser.find("#kinds label", "Plain reads").click()
    browser.find("#verdict option", "Denied").click()
    denials = [event for event in story.events.denied if event.kind != "finding"]
    assert shown(browser) == len(denials) > 0


def test_the_timeline_marks_denials_and_zooms(browser, show, story):
    show("--log", story.log)
    chart, everything = browser.find("#chart"), len(story.events)
    marks = denial_marks(browser)
    x, y = marks[len(marks) // 2]
    browser.find("#summary .item", "api.example.org:8080").click()
    mouse(browser).move_to_element_with_offset(chart, x, y).click().perform()
    assert browser.text("#detail h2").startswith("denied: read")

    drag = mouse(browser).move_to_element_with_offset(chart, x - 20, 0).click_and_hold()
    drag.move_by_offset(40, 0).release().perform()
    dragged = shown(browser)
    assert 0 < dragged < everything and denial_marks(browser) not in ([], marks)
    for _ in range(3):
        browser.find("#zoom-out").click()
    assert shown(browser) > dragged
    browser.find("#zoom-all").click()
    assert shown(browser) == everything
    browser.script("arguments[0].dispatchEvent(new WheelEvent('wheel', {deltaY: -600}))", chart)
    assert shown(browser) < everything


def test_the_tree_folds_and_narrows_the_events(browser, show, story):
    show("--log", story.log)
    browser.find("#tree .row", "rm -r").click()
    browser.find("#kinds label", "Plain reads").click()
    assert set(browser.texts("#events .who")) <= {"rm", "bash"}
    assert 124 < shown(browser) < 135

    browser.find("#fold-all").click()
    (root,) = browser.texts("#tree .row")
    assert re.fullmatch(r"▸sh \S+/agent.sh1 denied", root)
    browser.find("#tree .fold").click()
    assert len(browser.texts("#tree .row")) == 1 + 3 * 5


def test_markup_stays_text_and_the_policy_would_stop_it_anyway(browser, show, run, user, servers):
    show("--log", run(hostile_command(user), check=True).log)
    browser.find("#summary .item", "</script>").click()
    browser.screenshot("report-hostile")
    for part in ("#title", "#summary", "#tree", "#events", "#detail"):
        text = browser.text(part)
        assert "<img src=x onerror=" in text and text.replace("\n", "").isprintable()
    assert browser.text("#detail h2").endswith(MARKUP.decode())
    assert r"\xe2\x80\xae\xff" in browser.text("#title")
    assert browser.texts("img") == [] and browser.driver.title.startswith("picket report s-")
    assert browser.script("return performance.getEntriesByType('resource').length") == 0
    assert browser.complaints() == []

    server = servers.tcp()
    outcomes = browser.script(
        """const refused = (step) => { try { step(); } catch (error) { return "refused"; } };
        return Promise.all([
          refused(() => { document.body.innerHTML = "<b>"; }),
          fetch(arguments[0], { mode: "no-cors" }).catch(() => "refused")]);""",
        f"http://127.0.0.1:{server.port}/",
    )
    assert outcomes == ["refused", "refused"] and server.connections == 0
    assert "Content Security Policy" in " ".join(browser.complaints())


def test_a_partial_record_or_page_says_so(browser, show, story, tmp_path):
    log = tmp_path / "log"
    log.write_text("".join(story.log.read_text().splitlines(keepends=True)[20:]))
    page = show("--log", log)
    browser.screenshot("report-partial")
    assert "PARTIAL" in browser.text("#summary .partial h2")
    assert "Not recorded from launch" in browser.text("#summary .fault")

    page.write_text(page.read_text().partition('{"report"')[0])
    browser.open(page)
    assert browser.find("body").text.startswith(
        "Loading the record. If this stays, the file is cut"
    )


def test_a_hundred_thousand_events_need_only_a_few_rows(browser, show, new_picket, user):
    # Not on the shared daemon, whose every event is checked against the schema.
    picket = new_picket()
    script = "import os\nfor n in range(50_000): os.mkdir(f'd{n}'); os.rmdir(f'd{n}')"
    picket.run(["python3", "-c", script], user=user, log=None, check=True)
    show("--state", picket.state)
    browser.screenshot("report-large")
    assert shown(browser) > 100_000
    assert len(browser.texts("body *")) < 1000
    browser.script("document.getElementById('events').scrollTop = 1e9")
    browser.driver.execute_async_script("requestAnimationFrame(arguments[0])")
    assert "Session ended" in browser.text("#events")
    browser.find("#search").send_keys("/d49999")
    assert shown(browser) == 2
