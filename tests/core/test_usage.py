from collections import Counter

import pytest

from dibs_core import facts
from dibs_core.config import Pool
from dibs_core.history.usage import DAY, Part
from dibs_core.records import PLAIN, Fate
from tests.core.builders import config, gang, pods, queue

DEVICES = "gpu.deviceclass.resource.k8s.io/devices"


def core_seconds(entries, by=lambda entry: entry.part):
    sums = Counter()
    for entry in entries:
        sums[by(entry)] += entry.seconds * entry.size["cpu"] / 1000
    return {key: pytest.approx(seconds) for key, seconds in sums.items() if seconds}


def take(cluster):
    return cluster.scheduler.history.usage.take(cluster.now)


def fail_over(cluster, meanwhile=lambda: None):
    """The successor is told what was last stored, and the old leader hears nothing more."""
    usage = cluster.scheduler.history.usage
    stored = usage.since, usage.through, dict(usage.doomed)
    cluster.manual = True
    meanwhile()
    cluster.restart()
    usage = cluster.scheduler.history.usage
    usage.since, usage.through, usage.doomed = stored
    cluster.manual = False
    cluster.settle()


def test_use_is_split_by_day_and_payer(cluster):
    cluster.add_nodes(1, cpu=8)
    cluster.advance(12 * DAY - 100 - cluster.now)
    first = cluster.submit(pods(2, cpu=1).having(user="ann"))
    cluster.submit(pods(cpu=3).having(user="bo", namespace="lab"))
    cluster.foreign(first.nodes[0], cpu=1)
    cluster.advance(150)
    cluster.finish(first)
    cluster.advance(50)
    assert core_seconds(take(cluster), lambda entry: (entry.day, *entry.payer[:4])) == {
        (11, "root.team", "ann", "team", ""): 200,
        (12, "root.team", "ann", "team", ""): 100,
        (11, "root.lab", "bo", "lab", ""): 300,
        (12, "root.lab", "bo", "lab", ""): 300,
    }
    assert core_seconds(take(cluster)) == {}


def test_placeholders_are_shown_apart_and_the_bill_has_it_all(cluster):
    cluster.add_nodes(3, cpu=1)
    job = cluster.submit(gang(3, present=1, cpu=1), "train")
    cluster.advance(1)
    take(cluster)
    cluster.advance(99)
    job.add("workers"), job.add("workers")
    cluster.advance(50)
    cluster.terminate(job)
    assert not cluster.scheduler.history.bills
    cluster.advance(30)

    assert core_seconds(take(cluster)) == {Part.WORK: 99 + 3 * 80, Part.PLACEHOLDER: 2 * 99}
    (bill,) = cluster.scheduler.history.bills
    assert (bill.application, bill.queue, bill.outcome) == ("train", "root.team", Fate.DELETED)
    assert (bill.use.total["cpu"], bill.use.placeholders["cpu"]) == pytest.approx(
        (537_000, 198_000), abs=3000
    )
    (row,) = cluster.scheduler.views.ended()
    assert cluster.scheduler.views.use(row.run, cluster.now) == bill.use


def test_application_that_never_ran_gets_a_bill_too(cluster):
    cluster.delete(cluster.submit(pods(cpu=1)), cluster.submit(pods(cpu=1).having(queue="root.no such")))
    assert [(bill.started, bill.use.total) for bill in cluster.scheduler.history.bills] == [(None, {})] * 2


def test_preempted_work_is_marked_on_the_days_on_which_it_ran(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1}), queue("team")))
    cluster.add_nodes(2, cpu=1)
    cluster.advance(12 * DAY - 100 - cluster.now)
    cluster.submit(pods(cpu=1).having(runs_at_most=500))
    cluster.submit(pods(cpu=1))
    cluster.advance(140)
    cluster.submit(pods(cpu=1).having(namespace="owner"))
    cluster.advance(1000)
    lost = [entry for entry in take(cluster) if entry.part is Part.PREEMPTED]
    assert core_seconds(lost, lambda entry: entry.day) == {11: 100, 12: 40 + 30 + 30}


def test_relabelled_node_and_resized_pod_are_counted_from_then_on(cluster):
    cluster.reconfigure(config(pools=(Pool("fast", {"disk": "ssd"}),)))
    (node,) = cluster.add_nodes(1, cpu=4)
    job = cluster.submit(pods(cpu=1))
    cluster.advance(10)
    cluster.change_node(node, labels={"disk": "ssd"})
    cluster.advance(20)
    cluster.change(job.pods[0], shape=pods(cpu=2).pods[0][1])
    cluster.advance(40)
    assert core_seconds(take(cluster), lambda entry: entry.payer.pool) == {"": 10, "fast": 20 + 80}


def test_shared_claim_is_paid_for_once_by_whoever_still_has_it(cluster):
    claim = PLAIN._replace(charges=(("claim", pods(**{DEVICES: 2}).pods[0][1].size),))
    cluster.add_nodes(1, cpu=4)
    jobs = [cluster.submit(pods(cpu=1).having(traits=claim, user=user)) for user in ("ann", "bo")]
    for job in jobs:
        cluster.advance(10)
        cluster.finish(job)
    paid = Counter()
    for entry in take(cluster):
        paid[entry.payer.user] += entry.seconds * entry.size.get(DEVICES, 0)
    assert paid == {"ann": 20, "bo": 20}


def test_successor_makes_up_the_gap_from_running_and_finished_pods(cluster):
    cluster.add_nodes(1, cpu=8)
    early, during, running = (cluster.submit(pods(cpu=1).having(user=name), name) for name in "abc")
    cluster.advance(10)
    cluster.finish(early)
    cluster.advance(10)
    stored = take(cluster)
    cluster.advance(5)

    def gap():
        cluster.now += 15
        cluster.finish(during)
        cluster.now += 60

    fail_over(cluster, gap)
    cluster.finish(running)
    assert core_seconds(stored + take(cluster), lambda entry: entry.payer.user) == {
        "a": 10,
        "b": 40,
        "c": 100,
    }
    bills = {bill.application: bill.use.total["cpu"] for bill in cluster.scheduler.history.bills}
    assert bills == {"b": 40_000, "c": 100_000}


def test_with_nothing_stored_counting_starts_now(cluster):
    cluster.add_nodes(1, cpu=2)
    done, _ = cluster.submit(pods(cpu=1)), cluster.submit(pods(cpu=1))
    cluster.advance(100)
    cluster.finish(done)
    cluster.restart()
    cluster.advance(7)
    assert (core_seconds(take(cluster)), list(cluster.scheduler.history.bills)) == ({Part.WORK: 7}, [])


def test_rebuilt_books_count_nothing_twice_and_lose_nothing(cluster):
    cluster.add_nodes(1, cpu=2)
    done, _ = cluster.submit(pods(cpu=1)), cluster.submit(pods(cpu=1))
    cluster.advance(10)
    cluster.finish(done)
    for _ in range(3):
        cluster.advance(10)
        cluster.scheduler.reset(cluster.config)
        assert not cluster.scheduler.history.usage.complete
        cluster.now += 5
        cluster.unheard += map(facts.NodeChanged, cluster.nodes.values())
        cluster.unheard += map(facts.PodChanged, cluster.pods.values())
        cluster.settle()
    assert core_seconds(take(cluster)) == {Part.WORK: 10 + 55}
    assert len(cluster.scheduler.history.bills) == 1


@pytest.mark.parametrize(("late", "counted"), [(5, 105), (600, 100)])
def test_end_that_is_seen_long_after_is_counted_at_its_own_time(cluster, late, counted):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(cpu=1))
    cluster.advance(100)
    cluster.manual = True
    cluster.finish(job)
    cluster.now += late
    stored = take(cluster)
    cluster.settle()
    assert core_seconds(stored + take(cluster)) == {Part.WORK: counted}


def test_standby_remembers_no_pod_that_has_gone(cluster):
    cluster.manual = True
    for _ in range(3):
        cluster.delete(cluster.submit(pods(cpu=1).having(node="node-1")))
        cluster.hear()
    assert not cluster.scheduler._ctx.ledger.billing.behind
