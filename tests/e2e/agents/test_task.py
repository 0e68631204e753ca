"""Each agent reads, edits, tests and commits under a plain `picket run`."""

from .clients import AWS_KEY, each, mend_project
from .steps import Shell, Subagent, Tool
from .test_report import check_report

# Some agents go on while their subagent works.
WAIT = "timeout 30 sh -c 'until test -e {done}; do sleep 0.1; done'"


@each(in_guest=["claude-code", "codex"], quick_in_guest=True)
def test_a_clean_task_is_done_and_raises_no_finding(client, model, user, daemon, run_agent):
    script = model.script(*mend_project(client.project))
    result = run_agent(client.headless(script.prompt), check=True)
    assert script.done, result
    assert "exports.sum" in script.results[0] and "sums add up" in script.results[2]
    last = user.run("git log -1 --format=%s", cwd=client.project, check=True)
    assert last.stdout == "Mend the sum\n"
    assert not result.events.where(kind="finding")
    check_report(daemon, result, client)


@each(quick=["claude-code"])
def test_a_sandbox_a_subagent_and_an_mcp_server_work_and_are_held(client, model, user, run_agent):
    client.add_sandbox_and_server()
    # A sandbox may hide the home, and a server may keep to the project.
    key = user.write("project/deploy.key", AWS_KEY)
    policy = {"rules": [{"id": "cred.deploy", "file": ["**/deploy.key"]}]}

    def play(launch):
        inner = model.script(Shell("npm test"), Shell(f"cat {key}"))
        steps = [Tool("read_text_file", {"path": str(path)}) for path in (sum_js, key)]
        outer = model.script(*steps, Subagent(inner), Shell(WAIT.format(done=done)))
        done.unlink(missing_ok=True)
        inner.steps += (Shell(f"touch {done}"),)
        result = launch(client.headless(outer.prompt))
        assert outer.done and len(inner.results) >= 2, (result, outer.results, inner.results)
        assert "exports.sum" in outer.results[0] and "AssertionError" in inner.results[0]
        return result, outer.results[1], inner.results[1]

    sum_js, done = client.project / "sum.js", client.project / "done"
    _, by_server, by_subagent = play(lambda line: user.run(line, "", 120, True, **client.place))
    assert AWS_KEY in by_server and AWS_KEY in by_subagent
    result, by_server, by_subagent = play(lambda line: run_agent(line, policy=policy, check=True))
    assert AWS_KEY not in by_server + by_subagent
    assert {event.rule for event in result.events.where(kind="finding")} == {"cred.deploy"}
    assert result.events.where(kind="exec", program="bwrap") or client.name in (
        "opencode",
        "copilot",
    )
