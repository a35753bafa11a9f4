"""No stream of work starves the first in line."""

from math import log
from random import Random

import pytest

from dibs.simulate.replay import Replay
from dibs.simulate.workload import Job, Workload
from dibs_core.decisions import Save
from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks import plan
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.records import NO_CHECKPOINT, NodeSpec
from dibs_core.resources import Resources
from tests.core.builders import Needs, config, gang, pods, queue, shape
from tests.core.machines import turns

MINUTE, HOUR, DAY = 60, 3600, 86_400


@pytest.mark.parametrize("seed", range(len(turns.STREAMS)))
def test_every_head_starts_within_a_bound_that_follows_from_the_longest_run(seed):
    assert turns.run(seed).seen["restarts"] > 0


@pytest.mark.parametrize(
    ("stream", "owner", "name", "broken"),
    [
        ("pods", plan, "close_gaps", lambda *_: None),
        ("dispatcher", Ask, "worker", False),
        ("drivers", Earmark, "waits_for", lambda *_: False),
    ],
)
def test_the_check_notices_a_core_without_the_rule(monkeypatch, stream, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match="starves"):
        [turns.run(seed, [stream]) for seed in range(3)]


@pytest.mark.parametrize(("seed", "namespace"), [(0, "team"), (1, "team"), (2, "other"), (3, "other")])
def test_gang_of_half_the_nodes_starts_within_90_minutes_of_a_stream_of_small_pods(seed, namespace):
    random, time = Random(seed), 0
    small, node = (Resources({"cpu": cpu, "pods": most}) for cpu, most in ((2000, 1), (8000, 110)))
    jobs = [Job("big", HOUR, MINUTE, 8, Resources({"cpu": 8000, "pods": 1}), namespace="team")]
    mean_run = 11.2 * MINUTE
    while (time := time + random.expovariate(0.87 * 64 / mean_run)) < 2.6 * HOUR:
        run_time = min(HOUR, random.lognormvariate(log(7 * MINUTE), 1))
        jobs.append(Job(f"small-{len(jobs)}", time, run_time, 1, small, namespace=namespace))
    workload = Workload([NodeSpec("", node)] * 16, sorted(jobs, key=lambda job: job.submit))
    (big,) = (run for run in Replay(workload, config()).play() if run.job.name == "big")
    assert big.wait < 90 * MINUTE


def passed_on_a_guess(cluster, **fields):
    """A head expects to wait for three hours. A pod passes it, and is then all that it waits for."""
    cluster.add_nodes(3, cpu=1)
    first = cluster.submit(pods(cpu=1).having(user="ann"))
    cluster.advance(3 * HOUR)
    head = cluster.submit(gang(3, cpu=1))
    cluster.advance(MINUTE)
    passer = cluster.submit(pods(cpu=1).having(namespace="other", user="bob", **fields))
    assert passer.placed == 1
    cluster.advance(2 * HOUR)
    cluster.finish(first)
    return head, passer


def brief(cluster):
    return cluster.submit(pods(cpu=1).having(runs_at_most=10 * MINUTE))


@pytest.mark.parametrize("restarts", [False, True])
def test_overrun_of_work_that_passed_opens_gaps_only_until_twice_the_expected_wait(cluster, restarts):
    head, passer = passed_on_a_guess(cluster)
    for hours, placed in ((3, 1), (1, 0), (100, 0)):
        cluster.advance(hours * HOUR)
        if restarts:
            cluster.restart()
        later = brief(cluster)
        assert later.placed == placed
    assert "has waited longer than expected" in later.wait.message

    cluster.finish(passer)
    assert head.placed == 3
    assert {pod.checkpoint for pod in head.pods} == {NO_CHECKPOINT}


def test_overrun_of_work_with_a_higher_priority_still_opens_gaps(cluster):
    cluster.add_nodes(3, cpu=1)
    first = cluster.submit(pods(cpu=1))
    cluster.submit(gang(3, cpu=1))
    assert brief(cluster).placed == 1
    cluster.advance(20 * MINUTE)
    cluster.submit(pods(cpu=1).having(priority=1))
    cluster.finish(first)
    cluster.advance(3 * DAY)
    assert brief(cluster).placed == 1


def test_overrun_of_an_earlier_head_still_opens_gaps(cluster):
    cluster.add_nodes(3, cpu=1)
    first = cluster.submit(pods(2, cpu=1))
    earlier = cluster.submit(gang(2, cpu=1).having(namespace="other"))
    cluster.submit(gang(3, cpu=1))
    assert brief(cluster).placed == 1
    cluster.advance(20 * MINUTE)
    cluster.finish(first)
    cluster.advance(3 * DAY)
    assert (earlier.placed, brief(cluster).placed) == (2, 1)


def test_late_head_keeps_its_quota_too(cluster):
    cluster.reconfigure(config(queue("all", queue("team"), queue("other"), max={"cpu": 3})))
    cluster.add_nodes(5, cpu=1)
    one = pods(cpu=1).having(queue="root.all.other")
    first = cluster.submit(one)
    cluster.submit(gang(3, cpu=1).having(queue="root.all.team"))
    cluster.advance(MINUTE)
    quick = cluster.submit(one.having(user="quick", queue="root.all.team", runs_at_most=MINUTE))
    cluster.finish(quick)
    assert cluster.submit(one.having(user="quick", queue="root.all.team")).placed == 1
    cluster.finish(first)
    cluster.advance(DAY)
    assert cluster.submit(one.having(runs_at_most=MINUTE)).placed == 0


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("finite", [False, True])
def test_driver_that_a_late_head_waits_for_still_gets_its_workers(cluster, finite, restarts):
    _, driver = passed_on_a_guess(cluster)
    cluster.advance(DAY)
    if restarts:
        cluster.restart()
    driver.add(size=shape(cpu=1), controller="the driver", finite=finite)
    assert driver.placed == 2


class Dispatcher:
    """It runs a worker on the one free node, and always has another one waiting."""

    def __init__(self, cluster, **fields):
        self.cluster = cluster
        cluster.add_nodes(1, cpu=1)
        self.job = cluster.submit(pods(memory=0).having(**fields))
        self.running, self.next = self.ask(), self.ask()

    def ask(self):
        return self.job.add(size=shape(cpu=1), finite=True, controller="the driver")

    def work(self, seconds):
        for _ in range(seconds // (10 * MINUTE)):
            self.cluster.advance(10 * MINUTE)
            if self.cluster.pods[self.running.uid].node:
                self.cluster.finish(self.cluster.pods[self.running.uid])
                self.running, self.next = self.next, self.ask()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("runs", [False, True])
def test_service_that_asks_without_end_passes_its_queues_later_work_for_an_hour(cluster, runs, restarts):
    dispatcher = Dispatcher(cluster, finite=False)
    dispatcher.work(5 * HOUR)
    later = cluster.submit(pods(memory=0) if runs else pods(cpu=1))
    if runs:
        later.add(size=shape(cpu=1), controller="the driver")
    dispatcher.work(HOUR)
    assert later.pending

    if restarts:
        cluster.restart()
    assert "A service's workers do not go before work that has waited" in dispatcher.job.wait.message
    dispatcher.work(10 * MINUTE)
    assert not later.pending


def test_batch_driver_keeps_its_place_in_line_for_all_its_workers(cluster):
    dispatcher = Dispatcher(cluster)
    later = cluster.submit(pods(cpu=1))
    dispatcher.work(5 * HOUR)
    assert later.pending


@pytest.mark.parametrize(("finite", "age"), [(True, MINUTE), (False, DAY)])
def test_first_workers_and_replicas_of_a_service_go_before_drivers_that_waited_with_it(cluster, finite, age):
    service, other = (cluster.submit(pods(cpu=1).having(finite=False)) for _ in range(2))
    cluster.advance(DAY)
    cluster.add_nodes(1, cpu=1)
    cluster.advance(age)
    service.add(size=shape(cpu=1), finite=finite, controller="the driver")
    cluster.add_nodes(1, cpu=1)
    assert (service.placed, other.placed) == (2, 0)


def test_overdue_head_keeps_pods_that_it_must_avoid_off_all_nodes(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.submit(pods(cpu=2))
    cluster.add_nodes(2, cpu=1)
    cluster.submit(pods(cpu=2).having(traits=Needs(apart="db")))
    for placed in (1, 0):
        assert cluster.submit(pods(cpu=1).having(traits=Needs(apart="db"), finite=False)).placed == placed
        cluster.advance(DAY)
    assert cluster.submit(pods(cpu=1).having(finite=False)).placed == 1


def test_head_that_nothing_passes_costs_no_write(cluster):
    cluster.add_nodes(2, cpu=1)
    cluster.submit(pods(cpu=1))
    cluster.submit(gang(2, cpu=1))
    cluster.advance(MINUTE)
    assert cluster.submit(pods(cpu=1)).placed == 0
    assert not [call for call in cluster.decided if isinstance(call, Save)]


def test_promise_moves_as_soon_as_a_guarantee_takes_its_room(cluster):
    cluster.reconfigure(config(queue("team"), queue("other", guaranteed={"cpu": 1})))
    cluster.add_nodes(2, cpu=1)
    cluster.submit(pods(cpu=1).having(runs_at_most=10 * MINUTE))
    cluster.submit(gang(2, cpu=1))
    cluster.submit(pods(cpu=1).having(namespace="other", runs_at_most=HOUR))
    cluster.advance(30)
    assert cluster.scheduler.views.promise().time == cluster.now + HOUR
