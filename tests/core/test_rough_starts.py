import pytest

from dibs_core.report.playout import Playout
from tests.core.builders import Needs, config, gang, pods, queue


def waits(cluster, jobs):
    starts = [cluster.scheduler.views.start(job.pods[0].uid, cluster.now) for job in jobs]
    return [start and start.time - cluster.now for start in starts]


def test_every_bounded_job_gets_a_start_that_says_how_rough_it_is(cluster):
    cluster.add_nodes(2, cpu=1)
    cluster.submit(pods(2, cpu=1).having(runs_at_most=100))
    sweep = cluster.submit(pods(400, cpu=1).having(runs_at_most=100, independent=True))
    starts = [cluster.scheduler.views.start(pod.uid, cluster.now) for pod in sweep.pods]
    expected = [100 * (1 + place // 2) for place in range(400)]
    assert [start.time - cluster.now for start in starts] == pytest.approx(expected, rel=0.02)
    assert "half or twice" in starts[20].text and "several times" in starts[-1].text


def test_short_work_is_expected_to_pass_a_wide_head(cluster):
    cluster.add_nodes(2, cpu=1)
    for seconds in (100, 1000):
        cluster.submit(pods(cpu=1).having(runs_at_most=seconds))
    jobs = [cluster.submit(gang(2, cpu=1).having(runs_at_most=500))]
    jobs += [cluster.submit(pods(cpu=1).having(runs_at_most=seconds)) for seconds in (5000, 200)]
    assert waits(cluster, jobs) == [1000, 1500, 100]


@pytest.mark.parametrize("limits", [{"max": {"cpu": 1}}, {"max_applications": 1}, {}])
def test_quota_or_selector_sets_the_pace_however_many_nodes_are_free(cluster, limits):
    cluster.reconfigure(config(queue("team", **limits)))
    cluster.add_nodes(1, {"gpu": "yes"}, cpu=1)
    cluster.add_nodes(9, cpu=1)
    work = pods(cpu=1, on=None if limits else {"gpu": "yes"}).having(runs_at_most=100)
    jobs = [cluster.submit(work) for _ in range(20)]
    assert waits(cluster, jobs[2:]) == list(range(200, 2000, 100))


def test_work_that_only_a_service_could_make_room_for_gets_no_start(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=100))
    jobs = [cluster.submit(pods(cpu=1).having(finite=False)) for _ in range(2)]
    jobs.append(cluster.submit(pods(cpu=2)))
    assert waits(cluster, jobs) == [100, None, None]


def test_long_line_is_not_played_again_for_each_arrival(cluster, monkeypatch):
    cluster.add_nodes(1, cpu=1)
    work = pods(cpu=1).having(runs_at_most=100)
    cluster.submit(work)
    cluster.submit(pods(2100, cpu=1).having(runs_at_most=100))
    plays, play = [], Playout._play
    monkeypatch.setattr(Playout, "_play", lambda self: plays.append(self) or play(self))
    found = [waits(cluster, [cluster.submit(work)])[0] for _ in range(3)]
    assert len(plays) == 1 and found == pytest.approx([210_000] * 3, rel=0.01)


@pytest.mark.parametrize(
    "mistake",
    [pods(cpu=3), gang(3, cpu=2), pods(1, {"disk": "tape"}, cpu=1), pods(cpu=1, memory="3Gi")],
    ids=["larger than a node", "larger than the nodes", "on no node", "larger than its quota"],
)
def test_work_that_can_never_start_gets_no_start_and_delays_no_estimate(cluster, mistake):
    cluster.reconfigure(config(queue("team", max={"memory": "2Gi"})))
    cluster.add_nodes(2, cpu=2, memory="9Gi")
    usual = pods(cpu=2)
    works = [usual] * 4 + [mistake, usual, usual]
    jobs = [cluster.submit(work.having(runs_at_most=100, queue="root.team")) for work in works]
    assert waits(cluster, jobs[2:]) == [100, 100, None, 200, 200]


def test_gang_whose_members_need_more_nodes_than_there_are_gets_no_start(cluster):
    cluster.add_nodes(2, cpu=2)
    works = pods(2, cpu=2), pods(cpu=2), gang(3, cpu=1).having(traits=Needs(apart="db"))
    *_, job = (cluster.submit(work.having(runs_at_most=100)) for work in works)
    assert ("blocks no one" in job.wait.message, waits(cluster, [job])) == (True, [None])
