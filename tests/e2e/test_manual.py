"""The manual's links lead somewhere, and its guides' examples work."""

import re

import pytest
from harness import PICKET, REPO

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\(([^ :)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


@pytest.mark.no_kernel
def test_every_link_has_its_file_and_heading():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


@pytest.mark.no_kernel
def test_the_index_lists_every_page():
    index = REPO / "docs/README.md"
    assert set(index.parent.glob("*.md")) - {target for target, _ in links(index)} == {index}


@pytest.mark.sealed_only
@pytest.mark.parametrize("guide", ["developer", "soc"])
def test_a_guides_policy_loads(guide, user):
    text = (REPO / f"docs/guide-{guide}.md").read_text()
    [policy] = [
        block for block in re.findall(r"```yaml\n(.*?)```", text, re.S) if "rules:" in block
    ]
    user.run([PICKET, "policy", "check", user.write("guide.yaml", policy)], check=True)


@pytest.mark.sealed_only
def test_the_soc_guides_decoy_is_denied(daemon, user):
    text = (REPO / "docs/guide-soc.md").read_text()
    [recipe] = re.findall(r"```sh\n(decoy=.*?)```", text, re.S)
    assert user.run(["sh", "-c", recipe.replace("picket run -- ", "")]).stdout == "decoy\n"
    command = f"{PICKET} run --state {daemon.state}"
    result = user.run(["sh", "-c", recipe.replace("picket run", command)])
    assert (result.status, result.stdout) == (1, "") and "(cred.aws)" in result.stderr, result
