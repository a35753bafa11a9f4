"""Sweeps and drivers, which lose single pods."""

import pytest

from dibs.simulate.runs import Fate
from dibs.simulate.scenario import read_scenario
from dibs.simulate.workload import TraceError
from perf import teams
from tests.simulate.test_replay import job, on_four_nodes, played, queues

SHARED = queues("[{name: guest}, {name: owner, resources: {guaranteed: {vcore: 4}}}]")


def against_a_claim(pods, **fields):
    guest = job("guest", 0, 1000, 4, queue="root.guest", gang=False, **fields)
    runs = played(on_four_nodes(guest, job("claim", 70, 50, pods, queue="root.owner")), SHARED)
    assert runs["claim"].start == 100
    return runs["guest"]


def test_sweep_runs_as_many_pods_as_fit():
    run = played(on_four_nodes(job("sweep", 0, 100, 6, gang=False)))["sweep"]
    assert (run.start, run.end, run.held("cpu") * run.run_time) == (0, 200, 600_000)


def test_sweep_loses_only_the_pods_that_are_evicted():
    run = against_a_claim(2)
    assert (run.start, run.end, run.lost_work("cpu")) == (0, 1150, 200_000)


@pytest.mark.parametrize(("pods", "start", "end", "lost"), [(3, 0, 1150, 270_000), (4, 150, 1160, 370_000)])
def test_driver_outlasts_its_workers_and_takes_them_with_it(pods, start, end, lost):
    run = against_a_claim(pods, workers_after=10)
    assert (run.start, run.end, run.lost_work("cpu")) == (start, end, pytest.approx(lost))


def test_deadline_ends_a_driver_whose_workers_wait():
    work = job("driver", 0, 100, 7, gang=False, workers_after=1, deadline=150)
    run = played(on_four_nodes(work))["driver"]
    assert (run.fate, run.end) == (Fate.KILLED, 150)


@pytest.mark.parametrize(
    ("keys", "error"), [("gang: maybe", "must be true or false"), ("gang: false, timeout: 5m", "only a gang")]
)
def test_mistakes_are_named(tmp_path, keys, error):
    path = tmp_path / "s.yaml"
    path.write_text(f"nodes: [resources: {{cpu: 1}}]\njobs: [{{duration: 1, resources: {{cpu: 1}}, {keys}}}]")
    with pytest.raises(TraceError, match=error):
        read_scenario(path)


def test_ten_teams_get_their_guarantees_after_the_delay():
    result = teams.play(seed=1, days=0.25)
    assert 0 < result.lost_hours < result.useful_hours / 10
    assert result.guaranteed_waits[-1] <= 31
