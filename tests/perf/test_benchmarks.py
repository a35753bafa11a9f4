"""The benchmarks still run, and would notice a wrong placement. Nothing here looks at a time."""

import copy
from pathlib import Path
from types import SimpleNamespace

import pytest

from dibs.sandbox import download, programs
from dibs_core.records import Pod, Shape
from perf import Invalid, replay, report
from perf.checks import check_placement
from perf.cluster import OnCluster
from perf.driver import Driver, size
from perf.runs import all_runs, core_runs
from perf.targets import BENCHMARKS, Row
from perf.workloads import JOB, Workloads, node_name

TINY = 0.01
ROWS = [row for rows in BENCHMARKS.values() for row in rows]
WORKLOADS = Workloads(TINY, "dibs")


@pytest.mark.parametrize("run", [run for run in core_runs(TINY) if not run.endswith("at a tenth")])
def test_a_core_benchmark_passes_its_own_checks_and_gives_its_figures(run):
    sample = core_runs(TINY)[run]()
    wanted = {figure for row in ROWS for figure in (row.figure, row.baseline) if figure}
    assert {f"{run}: {name}" for name in sample} >= {
        figure for figure in wanted if figure.startswith(f"{run}:")
    }


def test_a_trace_is_replayed_from_its_file(tmp_path):
    assert "seconds" in replay.trace(Path(__file__).parents[1] / "simulate" / "sample.swf", 1)
    with pytest.raises(Invalid, match="cannot be read"):
        replay.trace(tmp_path / "none.swf", 1)


def test_every_run_is_in_a_row_and_every_row_has_its_runs():
    runs = all_runs(OnCluster(None, WORKLOADS, None), TINY, None, None)
    assert {run for row in ROWS for run in row.runs} == set(runs)


@pytest.mark.parametrize(("peer", "scheduler"), [(None, ["kube-scheduler"]), ("other", [])])
def test_a_first_run_installs_its_programs_before_it_begins(monkeypatch, tmp_path, peer, scheduler):
    installed = []

    async def fetch(packages, prefix, cache, console):
        build(packages[0].split("=")[0], None, prefix)

    def build(name, version, prefix):
        installed.append(name)
        prefix.mkdir()

    def begin(*_):
        raise Invalid("it begins")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("DIBS_SANDBOX_KUBERNETES", "1.37.2")
    monkeypatch.setattr(download, "download", fetch)
    monkeypatch.setattr(programs, "build", build)
    runs = all_runs(OnCluster(SimpleNamespace(fresh=begin), WORKLOADS, peer), TINY, None, None)
    with pytest.raises(Invalid, match="it begins"):
        runs["latency peer"]()
    assert installed == ["etcd", "kube-apiserver", *scheduler]


@pytest.mark.parametrize(
    ("kind", "host", "fault"),
    [
        ("plain", lambda index, job: None, "is not bound"),
        ("plain", lambda index, job: node_name(0), "a kubelet would refuse"),
        ("constrained", lambda index, job: node_name(job % 10), "share a node"),
        (
            "constrained",
            lambda index, job: node_name([0, 1, 4, 5, 8, 9][(job + index // 25) % 6]),
            "unevenly",
        ),
    ],
)
def test_a_wrong_placement_makes_the_run_invalid(kind, host, fault):
    nodes = WORKLOADS.nodes(1000)
    wanted = WORKLOADS.backlog(kind, len(nodes))
    found = copy.deepcopy(wanted)
    for index, pod in enumerate(found):
        pod["metadata"]["namespace"] = "default"
        pod["spec"]["nodeName"] = host(index, int(pod["metadata"]["labels"][JOB].removeprefix("job-")))
    with pytest.raises(Invalid, match=fault):
        check_placement(nodes, wanted, found)
    with pytest.raises(Invalid, match="1 pods are missing or left over"):
        check_placement(nodes, wanted, found[1:])


def test_the_driver_notices_an_overcommitted_node():
    driver = Driver.with_nodes(1, size(1000, 1024, pods=9), queues=1)
    driver.tell(Pod(name, "perf", name, Shape.of(size(600, 1)), node="node-0") for name in "ab")
    with pytest.raises(Invalid, match="node-0 is overcommitted"):
        driver.check()


@pytest.mark.parametrize(
    ("bound", "end"),
    [({"least": 1.5}, ["≥ 1.5", "met"]), ({"most": 1.5}, ["≤ 1.5", "MISSED"]), ({}, ["", ""])],
)
def test_the_verdict_is_on_the_ratio_of_the_medians(bound, end):
    samples = {"a dibs": [{"x": 900}, {"x": 100}, {"x": 400}], "a peer": [{"x": 200}]}
    row = Row("A", "a dibs: x", "a peer: x", **bound)
    assert report.cells(row, samples, "other") == ["A", "400 (100 to 900)", "other: 200", "2.00", *end]
    assert report.cells(row, {}, "other")[-1] == "INVALID"
