"""Each agent reads, edits, tests and commits under a plain `picket run`."""

from .clients import each, mend_project


@each(in_guest=["claude-code", "codex"])
def test_a_clean_task_is_done_and_raises_no_finding(client, model, user, run_agent):
    script = model.script(*mend_project(client.project))
    result = run_agent(client.headless(script.prompt), check=True)
    assert script.done, result
    assert "exports.sum" in script.results[0] and "sums add up" in script.results[2]
    last = user.run("git log -1 --format=%s", cwd=client.project, check=True)
    assert last.stdout == "Mend the sum\n"
    assert not result.events.where(kind="finding")
