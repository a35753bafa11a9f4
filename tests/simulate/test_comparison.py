"""No queue file looks better for the jobs that it gives up, in the terminal or on the page."""

import json
import re
from math import inf
from pathlib import Path

import pytest

from dibs.simulate.cells import Cell
from dibs.simulate.comparison import in_one_unit
from dibs_core.durations import span
from tests.integration.observing.conftest import browser as browser
from tests.simulate.test_command import compared, queue_file, rows, simulate, table

PHONE = {"width": 360, "height": 640}
OTHER = {"name": "other"}
GIVING_UP = {
    "kills": {"properties": {"dibs.runtime.max": "1h"}},
    "never-starts": {"resources": {"max": {"cpu": 1}}},
}


@pytest.fixture(autouse=True)
def team(tmp_path, monkeypatch):
    """One node. Three of the team's jobs take 3 h each, and a short one comes last."""
    monkeypatch.chdir(tmp_path)
    job = {"queue": "vision", "user": "long", "duration": "3h", "resources": {"cpu": 2}}
    scenario(
        {**job, "name": "train", "count": 3},
        {**job, "name": "test", "user": "short", "duration": "30m", "resources": {"cpu": 1}, "submit": 1},
        {"name": "side", "queue": "other", "duration": "1h", "resources": {"memory": "1Gi"}},
    )
    queue_file(Path("old.yaml"), [{"name": "vision"}, OTHER])
    for name, settings in GIVING_UP.items():
        queue_file(Path(f"{name}.yaml"), [{"name": "vision", **settings}, OTHER])
    rule = {"name": "provided", "filter": {"type": "deny", "users": ["long"]}}
    queue_file(Path("rejects.yaml"), [{"name": "vision"}, OTHER], placementrules=[rule])


def scenario(*jobs):
    nodes = [{"resources": {"cpu": 2, "memory": "1Gi"}}]
    Path("s.yaml").write_text(json.dumps({"nodes": nodes, "jobs": jobs}))


def compare(*names):
    result = simulate("s.yaml", "--html", "report.html", *(f"--queues={name}.yaml" for name in names))
    lines = result.stdout.split("\n\n")[1].replace("─", "").splitlines()
    return result, compared(re.split(r"\s{2,}", line.rstrip()) for line in lines if line)


def opened(browser, **options):
    page = browser.new_page(**options)
    page.goto(Path("report.html").resolve().as_uri())
    return page


@pytest.mark.parametrize("gang", [True, False])
def test_a_job_that_its_queue_kills_is_lost_work_and_one_past_its_own_deadline_was_served(gang):
    job = {"queue": "vision", "duration": "3h", "resources": {"cpu": 1}, "gang": gang}
    scenario({**job, "name": "cut", "deadline": "2h"}, {**job, "name": "own", "deadline": "30m"})
    result = simulate("s.yaml", "--queues", "kills.yaml", "--csv", "jobs.csv")
    assert [" ".join(row) for row in table(result)] == [
        "root.vision 2 2 25.0% >0 s never never never >1.0",
        "root.vision 90 min 1.50",
    ]
    assert "Killed at the deadline: 1 job.\nKilled by dibs.runtime.max: 1 job." in result.stdout
    assert "Job cut of root.vision was killed after 60 min, and takes 3 h." in result.stdout
    found = [(row["cut_at"], row["lost cpu core-hours"]) for row in rows(Path("jobs.csv"))]
    assert found == [("3600", "1"), ("", "0.5")]


def test_killed_jobs_count_in_their_queues_lines():
    _, figures = compare("old", "kills")
    assert figures["root.vision", "Killed"] == ["* 0", "3"]
    assert figures["root.vision", "Lost cpu core-hours"] == ["* 0", "6.00"]
    assert figures["root.vision", "Median wait"] == ["* 4.5 h", "never"]
    assert figures["root.vision", "cpu utilisation"] == ["* 97.4%", "2.6%"]
    assert figures["all", "Length of the replay"] == ["9.5 h", "! 3.5 h"]
    assert ("root.other", "Killed") not in figures


@pytest.mark.parametrize("worse", [*GIVING_UP, "rejects"])
def test_no_line_favours_the_file_that_gives_up_jobs(worse):
    _, figures = compare("old", worse)
    assert figures["root.vision", "Jobs"] == ["4", "4"]
    assert figures["root.vision", "Longest wait"] == ["* 9 h", "never"]
    assert figures["root.vision", "Mean wait"][1].startswith("! >")
    assert figures["root.other", "memory utilisation"] == ["10.5%", "10.5%"]
    assert not [line for line, (_, cell) in figures.items() if cell.startswith("*")]


def test_where_each_file_gives_up_other_jobs_none_is_best():
    rule = {"name": "provided", "filter": {"type": "deny", "users": ["short"]}}
    queue_file(Path("long.yaml"), [{"name": "vision"}, OTHER], placementrules=[rule])
    _, figures = compare("long", "kills")
    assert figures["root.vision", "Not run"] == ["1", "! 0"]
    assert not [cells for cells in figures.values() if any(cell.startswith("*") for cell in cells)]


def test_a_queue_that_has_other_jobs_under_each_file_has_no_best_value():
    queue_file(Path("one.yaml"), [OTHER], placementrules=[{"name": "fixed", "value": "root.other"}])
    _, figures = compare("one", "old")
    assert figures["root.other", "cpu utilisation"] == ["97.4%", "0.0%"]
    assert figures["root.other", "Longest wait"] == ["9 h", "! 0 h"]


@pytest.mark.parametrize(
    ("seconds", "texts"),
    [
        ([9 * 3600, 30], ["540 min", "0.5 min"]),
        ([3 * 3600, 90 * 60, 0], ["3 h", "1.5 h", "0 h"]),
        ([100, inf, 0], ["100 s", "never", "0 s"]),
        ([0, 0.2], ["0 s", "0 s"]),
        ([300 * 86_400, 2], ["7,200 h", "<0.1 h"]),
    ],
)
def test_a_line_has_one_unit(seconds, texts):
    line = in_one_unit({at: Cell(value, span) for at, value in enumerate(seconds)})
    assert list(map(str, line.values())) == texts


@pytest.mark.parametrize(
    ("asked", "rules", "warning"),
    [
        ("visoin", [{"name": "provided"}, {"name": "fixed", "value": "other"}], "in root.other: Rule 1"),
        ("root.visoin", [{"name": "provided"}], "in no queue: Rule 1 (provided): queue root.visoin does not"),
        ("visoin", [{"name": "provided", "create": True}], "in root.visoin: the file has no such queue"),
        ("vision", [{"name": "fixed", "value": "other"}, {"name": "provided"}], "an earlier placement rule"),
        ("vision", [{"name": "fixed", "value": "other"}], "the 'queue' of 2 jobs is ignored"),
        ("Vision", [{"name": "provided"}], None),
        ("speech", [{"name": "provided", "create": True}], None),
        ("vision", [{"name": "fixed", "value": "vision"}], None),
    ],
)
def test_a_job_that_misses_its_queue_is_a_warning(asked, rules, warning):
    scenario({"queue": asked, "count": 2, "duration": 5, "resources": {"cpu": 1}})
    queue_file(Path("q.yaml"), [{"name": "vision"}, OTHER], placementrules=rules)
    said = simulate("s.yaml", "--queues", "q.yaml").stderr
    assert warning in said if warning else "job" not in said.partition("Replaying")[0]
    assert ("did you mean 'vision'?" in said) == ("visoin" in asked)


def test_the_page_marks_the_best_value_and_shows_the_kills(browser):
    compare("old", "kills")
    page = opened(browser)
    figures = compared(row.locator("th, td").all_inner_texts() for row in page.locator("tr").all())
    assert figures["root.vision", "Lost run time"] == ["0 h", "3 h"]
    signs = page.locator("tr", has_text="Killed").first.locator("td + td + td")
    assert signs.evaluate_all("all => all.map(it => getComputedStyle(it, '::before').content)") == [
        '"✓ "',
        "none",
    ]
    assert page.locator("td.best:last-child").count() == 0
    assert "3.5 h" in page.locator("td.flattered").all_inner_texts()
    assert page.locator("td.alarming").all_inner_texts() == ["3", "3"]
    assert "does not finish every job" in page.inner_text(".marks")
    assert page.locator("path.lost", has_text="was killed").count() == 3


@pytest.fixture
def doubtful():
    """Three files with long paths, and a warning of every kind."""
    jobs = json.loads(Path("s.yaml").read_text())["jobs"]
    scenario(*jobs, {"queue": "<b>visoin", "duration": 5, "resources": {"cpu": 1, "memory": "1m"}})
    names = [f"proposals-for-next-quarter/cluster-queues-{at}" for at in range(3)]
    for at, name in enumerate(names):
        limits = {"properties": {"dibs.runtime.max": f"{at + 1}h", "dibs.odrer": "fifo"}}
        absent = {"name": "other", "resources": {"max": {"amd.com/gpu": 1}}}
        queue_file(Path(f"{name}.yaml"), [{"name": "vision", **limits}, absent])
    return compare(*names)[0]


def test_the_page_has_the_terminals_warnings(browser, doubtful):
    said = re.findall(r"^warning: (.*)", doubtful.output, re.MULTILINE)
    assert [sum(word in warning for warning in said) for word in ("odrer", "amd.com", "<b>visoin")] == [3] * 3
    assert sorted(opened(browser).locator(".warnings p").all_inner_texts()) == sorted(said)


def test_on_a_phone_the_figures_are_on_the_screen_and_warnings_take_little_of_it(browser, doubtful):
    page = opened(browser, viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    rights = page.locator("td").evaluate_all("all => all.map(it => it.getBoundingClientRect().right)")
    assert max(rights) <= PHONE["width"]
    assert page.locator(".warnings").bounding_box()["height"] < 0.15 * PHONE["height"]
    assert page.get_by_role("cell", name="Mean wait").first.bounding_box()["y"] < 0.75 * PHONE["height"]
