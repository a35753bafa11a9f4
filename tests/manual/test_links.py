"""Whatever points into the manual leads somewhere."""

import re
import subprocess

import pytest

from tests.manual.pages import DOCS, PAGES, ROOT, anchors, links, name_of


def broken(targets, folder):
    for target in targets:
        name, _, anchor = target.partition("#")
        path = folder / name
        if not path.exists() or (anchor and anchor not in anchors(path)):
            yield target


def broken_links(page):
    local = [link for link in links(page) if "://" not in link]
    return list(broken([page.name + link if link[0] == "#" else link for link in local], page.parent))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `dibs.order` key\n\n| Links |\n|---|\n"
        '| [a](#the-dibsorder-key) [b](#gone) [c](gone.md) ![d](gone.svg) <img src="gone.png"> |\n'
    )
    assert broken_links(page) == ["page.md#gone", "gone.md", "gone.svg", "gone.png"]


def test_pages_that_other_files_mention_exist():
    search = ["git", "grep", "--untracked", "-ohIE", r"docs/[a-zA-Z/-]+\.md(#[a-z0-9-]+)?"]
    mentions = subprocess.check_output(search, cwd=ROOT, text=True).split()
    assert list(broken(mentions, ROOT)) == []


def test_the_index_leads_to_every_page():
    listed = {DOCS / link for link in links(DOCS / "README.md")}
    assert listed == set(DOCS.rglob("*.md")) - {DOCS / "README.md"}


def test_the_pages_for_tasks_stay_short():
    pages = [page for folder in ("start", "run", "share", "operate") for page in (DOCS / folder).glob("*.md")]
    assert sum(len(page.read_text().split()) for page in pages) < 15_000


def test_the_readme_names_the_command_that_ci_runs():
    command = (ROOT / ".ci" / "run").read_text().splitlines()[-1]
    assert re.search(rf"^{re.escape(command)} ", (ROOT / "README.md").read_text(), re.MULTILINE)
