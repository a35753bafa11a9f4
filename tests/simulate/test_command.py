import csv
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from dibs.cli import app
from tests.integration.observing.conftest import browser as browser

REPO = Path(__file__).parents[2]
SAMPLE = Path(__file__).with_name("sample.swf")
EXAMPLE = REPO / "examples" / "scenario.yaml"
NAMES = ["=1+1", "@x,y", "[bold]b[/]", "<script>a</script>", "red\x1b[31m", 'ü"q']


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(result):
    return [line.split() for line in result.stdout.splitlines() if line.startswith(("root.", "all "))]


@pytest.fixture
def odd_names(tmp_path):
    jobs = [{"name": name, "duration": 5, "resources": {"cpu": 2}} for name in NAMES]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": [{"resources": {"cpu": 1}}], "jobs": jobs}))
    return tmp_path / "s.yaml"


def test_a_trace_gives_a_table_and_a_row_for_each_job(tmp_path):
    result = simulate(SAMPLE, "--csv", tmp_path / "jobs.csv")
    assert " ".join(table(result)[0]) == "root.default 5 1 52.2% 8.2 min 0 s 24.7 min 24.7 min 1.5"
    assert "Promised starts: 2 made, 0 broken." in result.stdout
    assert "5/5 jobs" in result.stderr
    second = rows(tmp_path / "jobs.csv")[1]
    assert [second[key] for key in ("job", "submit", "start", "end")] == ["2", "10", "1000", "1500"]


def test_the_queue_file_places_the_rows():
    result = simulate(SAMPLE, "--queues", REPO / "queues.yaml")
    jobs = {queue: count for queue, count, *_ in table(result)[:4]}
    assert jobs == {"root.default": "1", "root.group1": "2", "root.group2": "2", "all": "5"}


def test_the_manual_shows_what_the_example_prints():
    result = simulate(EXAMPLE, "--queues", REPO / "queues.yaml")
    printed = "\n".join(line.rstrip() for line in result.stdout.splitlines())
    assert printed in (REPO / "docs" / "reference" / "simulate.md").read_text()


@pytest.fixture
def stuck(tmp_path):
    """In team-a one job starts at once and one never does. In team-b the waits are 0 and 90 min."""
    job = {"duration": "90m", "resources": {"cpu": 1}}
    jobs = [
        {**job, "name": "quick", "queue": "team-a"},
        {**job, "name": "wide", "queue": "team-a", "pods": 3},
        {**job, "name": "step", "queue": "team-b", "count": 2},
        {**job, "name": "hasty", "queue": "spark-and-ray", "pods": 3, "timeout": 60},
    ]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": [{"resources": {"cpu": 2}}], "jobs": jobs}))
    return tmp_path / "s.yaml", "--queues", REPO / "queues.yaml"


STUCK_ROWS = [
    "root.spark-and-ray 1 1 0.0% never never never never -",
    "root.team-a 2 1 25.0% >0 s never never never >1.0",
    "root.team-b 2 0 50.0% 45 min 45 min 90 min 90 min 1.5",
    "all 5 2 75.0% >30 min 90 min never never >1.3",
]


def test_what_did_not_run_counts_in_its_row_and_under_its_own_name(stuck, tmp_path):
    result = simulate(*stuck, "--csv", tmp_path / "jobs.csv")
    assert [" ".join(row) for row in table(result)] == STUCK_ROWS
    assert "Job wide never started. The nodes that suit it are short of" in result.stdout
    unrun = [row for row in rows(tmp_path / "jobs.csv") if not row["wait"]]
    assert [(row["outcome"], row["slowdown"], row["reason"].split()[:2]) for row in unrun] == [
        ("never started", "", ["The", "nodes"]),
        ("timed out", "", ["Gang", "hasty"]),
    ]


def test_the_page_shows_what_did_not_run(browser, stuck, tmp_path):
    simulate(*stuck, "--html", tmp_path / "report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    head, *body = (" ".join(row.split()) for row in page.locator("tr").all_inner_texts())
    assert (head[:18], body) == ("Queue Jobs Not run", STUCK_ROWS)
    assert "Gang wide needs" in page.inner_text("ul")
    waits = page.get_by_role("img", name="Jobs by their wait")
    never = waits.get_by_text("never").bounding_box()
    bar = waits.locator("path", has_text="root.spark-and-ray").bounding_box()
    assert bar["x"] < never["x"] < bar["x"] + bar["width"]
    assert page.locator("path.unrun").all_text_contents() == [
        "wide never started; it waited 3 h",
        "hasty timed out; it waited 60 s",
    ]


def test_names_stay_text_in_the_terminal_and_the_spreadsheet(odd_names, tmp_path):
    result = simulate(odd_names, "--csv", tmp_path / "jobs.csv")
    assert [row["job"] for row in rows(tmp_path / "jobs.csv")] == ["'=1+1", "'@x,y", *NAMES[2:]]
    assert "Job [bold]b[/] never started." in result.stdout
    assert "\x1b" not in result.stdout


def test_the_page_draws_its_charts_with_nothing_from_elsewhere(browser, odd_names, tmp_path):
    page, fetched = browser.new_page(), []
    page.on("request", lambda request: fetched.append(request.url))
    report = tmp_path / "report.html"
    simulate(EXAMPLE, "--queues", REPO / "queues.yaml", "--html", report)
    page.goto(report.as_uri())
    assert fetched == [report.as_uri()]
    assert page.locator("tr.total td").all_inner_texts()[:2] == ["all", "18"]
    drawn = page.get_by_role("img", name="Use of cpu").locator("path.q0").evaluate("p => p.getBBox().height")
    assert drawn == pytest.approx(200, abs=0.5), "the benchmark job fills the cluster"
    assert page.get_by_role("img", name="Each job").locator("path:not(.waited, .lost)").count() == 18

    simulate(odd_names, "--html", report)
    page.goto(report.as_uri())
    assert page.locator("script").count() == 0
    assert "Job <script>a</script> never started." in page.inner_text("body")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["missing.swf"], "missing.swf: cannot be read: No such file or directory"),
        (["."], ".: cannot be read: Is a directory"),
        (["t.swf", "--queues", "missing.yaml"], "missing.yaml: cannot be read: No such file or directory"),
        (
            ["t.swf", "--queues", "q.yaml", "--queues", "no.yaml"],
            "no.yaml: cannot be read: No such file or directory",
        ),
        (
            ["t.swf", "--queues", "no.yaml", "--queues", "q.yaml", "--csv", "q.yaml"],
            "q.yaml: cannot be written: the command also names it as another file",
        ),
        (["t.swf", "--csv", "t.swf"], "t.swf: cannot be written: the command also names it as another file"),
        (["t.swf", "--html", "no/a.html"], "no/a.html: cannot be written: there is no folder no"),
        (["t.swf", "--csv", "."], ".: cannot be written: it is a folder"),
    ],
)
def test_a_bad_path_is_one_line_and_harms_nothing(tmp_path, monkeypatch, arguments, error):
    monkeypatch.chdir(tmp_path)
    Path("t.swf").write_text(SAMPLE.read_text())
    Path("q.yaml").write_text((REPO / "queues.yaml").read_text())
    result = simulate(*arguments)
    assert (result.exit_code, result.stderr) == (1, f"error: {error}\n")
    assert Path("t.swf").read_text() == SAMPLE.read_text()


def queue_file(path, queues, **partition):
    root = {"name": "root", "submitacl": "*", "queues": queues}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"partitions": [{"queues": [root], **partition}]}))
    return path


@pytest.fixture
def borrowing(tmp_path, monkeypatch):
    """A borrower has all 8 GPUs when their owner comes, 30 s before the hour. Only new/ has a guarantee."""
    monkeypatch.chdir(tmp_path)
    size = {"cpu": 3, "nvidia.com/gpu": 4}
    jobs = [
        {"name": "long", "queue": "b", "pods": 2, "duration": "10h", "resources": size},
        {"name": "claim", "queue": "a", "submit": 3570, "duration": "1h", "resources": size},
    ]
    Path("s.yaml").write_text(json.dumps({"nodes": [{"count": 2, "resources": size}], "jobs": jobs}))
    queue_file(Path("old/q.yaml"), [{"name": "a"}, {"name": "b"}])
    queue_file(Path("new/q.yaml"), [{"name": "a", "resources": {"guaranteed": size}}, {"name": "b"}])


def test_each_queue_is_told_the_work_that_it_lost(borrowing):
    result = simulate("s.yaml", "--queues", "new/q.yaml", "--csv", "jobs.csv")
    assert " ".join(table(result)[-1]) == "root.b 1 1 0 60 min 6.00 8.00"
    assert "Job long of root.b lost 60 min. Preempted by default/claim" in result.stdout
    long, claim = rows(Path("jobs.csv"))
    assert (long["lost cpu core-hours"], long["lost nvidia.com/gpu GPU-hours"]) == ("6", "8")
    assert (long["preemptions"], long["by_priority"], claim["last_preemption"]) == ("1", "0", "")


def test_preemption_by_priority_is_counted_apart(tmp_path):
    job = {"queue": "a", "duration": "2h", "resources": {"cpu": 2}}
    jobs = [{**job, "name": "low"}, {**job, "name": "urgent", "priority": 9, "submit": 1770}]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": [{"resources": {"cpu": 2}}], "jobs": jobs}))
    queues = queue_file(
        tmp_path / "q.yaml", [{"name": "a", "properties": {"dibs.preemption.priority": "queue"}}]
    )
    result = simulate(tmp_path / "s.yaml", "--queues", queues, "--csv", tmp_path / "jobs.csv")
    assert " ".join(table(result)[-1]) == "root.a 1 0 1 30 min 1.00"
    low, _ = rows(tmp_path / "jobs.csv")
    assert (low["start"], low["by_priority"], "priority" in low["last_preemption"]) == ("9000", "1", True)


def test_in_the_gpu_example_the_service_gets_its_gpus_back_at_once(tmp_path):
    folder = REPO / "examples" / "gpu-cluster"
    result = simulate(
        folder / "scenario.yaml", "--queues", folder / "queues.yaml", "--csv", tmp_path / "j.csv"
    )
    assert "warning" not in result.stderr
    jobs = rows(tmp_path / "j.csv")
    assert {job["outcome"] for job in jobs} == {"finished"}
    assert max(float(job["wait"]) for job in jobs if job["queue"] == "root.inference") == 2
    assert {job["queue"] for job in jobs if job["last_preemption"]} == {"root.vision"}
    assert {job["pools"] for job in jobs if job["queue"] == "root.speech"} == {"a100", "cpu"}


def test_use_is_shown_by_pool_and_what_no_node_has_is_a_warning(tmp_path):
    gpus = {"cpu": 8, "nvidia.com/gpu": 4}
    nodes = [{"labels": {"model": model}, "resources": gpus} for model in ("a", "h", "h")]
    jobs = [
        {"name": "small", "queue": "x", "duration": 50, "resources": {"nvidia.com/gpu": 1}},
        {"name": "wide", "queue": "y", "duration": 100, "pods": 2, "resources": gpus},
    ]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": nodes, "jobs": jobs}))
    most = {"nvidia.com/a100": 4, "amd.com/gpu@a": 1, "nvidia.com/gpu@b": 1, "intel.com/gpu": 0}
    pools = [{"name": model, "nodeselector": {"model": model}} for model in "ahb"]
    queues = queue_file(
        tmp_path / "q.yaml", [{"name": "x", "resources": {"max": most}}, {"name": "y"}], pools=pools
    )
    result = simulate(tmp_path / "s.yaml", "--queues", queues, "--csv", tmp_path / "jobs.csv")
    assert table(result)[3:] == [
        ["root.x", "12.5%", "0.0%"],
        ["root.y", "0.0%", "100.0%"],
        ["all", "12.5%", "100.0%"],
    ]
    assert [row["pools"] for row in rows(tmp_path / "jobs.csv")] == ["a", "h"]
    assert re.findall(r"q\.yaml: (.*?)[:,]", result.stderr) == [
        "pool b has no node",
        "no node has 'nvidia.com/a100'",
        "no node of pool a has 'amd.com/gpu'",
    ]


def compared(lines):
    """The cells of each file, by queue and figure."""
    found, queue = {}, ""
    for first, figure, *cells in lines:
        queue = first or queue
        found[queue, figure] = cells
    return found


def test_several_queue_files_give_one_table_and_one_spreadsheet(borrowing):
    result = simulate("s.yaml", "--queues", "old/q.yaml", "--queues", "new/q.yaml", "--csv", "jobs.csv")
    lines = result.stdout.split("\n\n")[1].replace("─", "").splitlines()
    figures = compared(re.split(r"\s{2,}", line.rstrip()) for line in lines if line)
    assert figures["Queue", "Figure"] == ["old/q.yaml", "new/q.yaml"]
    assert figures["root.a", "Longest wait"] == ["540.5 min", "* 0.5 min"]
    assert figures["root.b", "Lost nvidia.com/gpu GPU-hours"] == ["* 0", "8.00"]
    assert figures["all", "Length of the replay"] == ["* 11 h", "12 h"]
    assert ("root.a", "Jobs preempted") not in figures
    assert [(row["queue_file"], row["job"], row["start"]) for row in rows(Path("jobs.csv"))] == [
        ("old/q.yaml", "long", "0"),
        ("old/q.yaml", "claim", "36000"),
        ("new/q.yaml", "long", "7200"),
        ("new/q.yaml", "claim", "3600"),
    ]


def test_a_comparison_keeps_each_queues_colour_and_one_time_axis(browser, borrowing):
    queue_file(Path("one/q.yaml"), [{"name": "a"}], placementrules=[{"name": "fixed", "value": "root.a"}])
    simulate("s.yaml", "--html", "report.html", *(f"--queues={d}/q.yaml" for d in ("one", "old", "new")))
    page = browser.new_page()
    page.goto(Path("report.html").resolve().as_uri())
    figures = compared(row.locator("th, td").all_inner_texts() for row in page.locator("tr").all())
    assert figures["root.b", "Jobs"] == ["-", "1", "1"]

    def colour(part, pseudo=None):
        return part.evaluate("(it, p) => getComputedStyle(it, p).getPropertyValue('--colour')", pseudo)

    keys = {queue: colour(page.get_by_role("cell", name=queue), "::before") for queue in ("root.a", "root.b")}
    assert len(set(keys.values())) == 2
    for queue, key in keys.items():
        assert {colour(path) for path in page.locator("path", has_text=re.compile(f"^{queue}$")).all()} == {
            key
        }
    widths = {round(bar.bounding_box()["width"]) for bar in page.locator("path", has_text="long ran").all()}
    assert len(widths) == 1


@pytest.mark.parametrize("taint", ["gpu=yes:NoSchedule", "{key: gpu, value: yes, effect: NoExecute}"])
def test_selectors_and_taints_are_judged_by_the_node_rules(tmp_path, taint):
    (tmp_path / "s.yaml").write_text(f"""
        nodes:
          - {{resources: {{cpu: 1}}, labels: {{model: h100}}, taints: [{taint}], count: 2}}
          - {{resources: {{cpu: 1}}, taints: ["spot:PreferNoSchedule"]}}
        jobs:
          - &job {{name: plain, count: 2, duration: 100, resources: {{cpu: 1}}}}
          - {{<<: *job, name: barred, count: 1, nodeSelector: {{model: h100}}}}
          - {{<<: *job, name: astray, count: 1, nodeSelector: {{model: a100}},
             tolerations: [{{operator: Exists}}]}}
          - {{<<: *job, name: let, pods: 2, workersAfter: 5, tolerations: [{{key: gpu, value: yes}}]}}
    """)
    simulate(tmp_path / "s.yaml", "--csv", tmp_path / "jobs.csv")
    jobs = {row["job"]: row for row in rows(tmp_path / "jobs.csv")}
    starts = [round(float(jobs[name]["start"]), -1) for name in ("plain-1", "plain-2", "let-1", "let-2")]
    assert starts == [0, 100, 0, 100]
    assert "untolerated taint gpu" in jobs["barred"]["reason"]
    assert "do not match the node selector (model=a100)" in jobs["astray"]["reason"]
