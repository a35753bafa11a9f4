"""The bill is what ran, whenever the leader changes."""

from collections import Counter
from dataclasses import dataclass

import pytest

from dibs_core import facts
from dibs_core.config import Pool
from dibs_core.history.usage import DAY, Part
from dibs_core.records import NO_RECEIPT, PLAIN, Receipt
from dibs_core.resources import Resources, part
from dibs_shim.objects.receipts import read_receipt, receipt_text
from tests.core.builders import Needs, config, gang, pods, queue, shape
from tests.core.test_usage import DEVICES, core_seconds, fail_over, take
from tests.integration import manifests
from tests.shim.world import World


@dataclass(frozen=True)
class Labelled(Needs):
    project: str = ""

    @property
    def labels(self):
        return {"project": self.project, "other": "ignored"}


def finish_without_claims(cluster, job):
    """The claims of a pod that has finished are deleted."""
    cluster.finish(job, shape=shape(cpu=1), traits=PLAIN)


def test_devices_by_claim_are_billed_for_a_pod_that_finished_with_no_leader(cluster):
    cluster.add_nodes(1, cpu=4, **{DEVICES: 4})
    job = cluster.submit(pods(cpu=1, **{DEVICES: 2}))
    cluster.advance(10)
    stored = take(cluster)
    cluster.advance(30)
    fail_over(cluster, lambda: finish_without_claims(cluster, job))
    assert sum(entry.seconds * entry.size.get(DEVICES, 0) for entry in stored + take(cluster)) == 80
    assert [bill.use.total[DEVICES] for bill in cluster.scheduler.history.bills] == [80]


@pytest.mark.parametrize("finished", [1, 2, 3])
def test_a_shared_claim_is_billed_once_across_a_failover(cluster, finished):
    claim = PLAIN._replace(charges=(("team/claim", Resources({DEVICES: 2})),))
    cluster.add_nodes(1, cpu=4)
    jobs = [cluster.submit(pods(cpu=1).having(traits=claim)) for _ in range(3)]

    def gap():
        for job in jobs[:finished]:
            cluster.now += 30 / finished
            finish_without_claims(cluster, job)

    fail_over(cluster, gap)
    assert sum(entry.seconds * entry.size.get(DEVICES, 0) for entry in take(cluster)) == 60


@pytest.mark.parametrize("failover", [False, True])
@pytest.mark.parametrize("finishes", [False, True])
def test_hours_on_a_deleted_node_stay_in_its_pool(cluster, failover, finishes):
    cluster.reconfigure(config(pools=(Pool("fast", {"disk": "ssd"}),)))
    (node,) = cluster.add_nodes(1, {"disk": "ssd"}, cpu=4)
    job = cluster.submit(pods(cpu=1))
    cluster.advance(30)

    def gap():
        cluster.finish(*[job] * finishes)
        del cluster.nodes[node]
        cluster.tell(facts.NodeGone(node))

    fail_over(cluster, gap) if failover else gap()
    cluster.advance(10)
    assert core_seconds(take(cluster), lambda entry: entry.payer.pool) == {"fast": 30 if finishes else 40}


@pytest.mark.parametrize(("away", "marked"), [(0, 160), (10, 160), (100, 135)])
def test_a_preempted_pods_whole_life_is_marked_once_whoever_sees_it_leave(cluster, away, marked):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1}), queue("team")))
    cluster.add_nodes(1, cpu=1)
    cluster.advance(12 * DAY - 140 - cluster.now)
    cluster.submit(pods(cpu=1))
    cluster.advance(100)
    cluster.submit(pods(cpu=1).having(namespace="owner"))
    cluster.advance(35)
    stored = take(cluster)

    def gap():
        cluster.now += away
        cluster.reap()

    fail_over(cluster, gap)
    cluster.advance(100)
    stored += take(cluster)
    fail_over(cluster)
    theirs = [entry for entry in stored + take(cluster) if entry.payer.queue == "root.team"]
    assert core_seconds(theirs) == {Part.WORK: marked, Part.PREEMPTED: marked}
    assert not cluster.scheduler.history.usage.doomed


def test_the_time_before_a_resize_is_marked_too(cluster):
    cluster.add_nodes(1, cpu=4)
    job = cluster.submit(pods(cpu=1))
    cluster.advance(100)
    cluster.change(job.pods[0], shape=shape(cpu=2))
    cluster.stop(job.pods[0].uid, expelled=True)
    cluster.advance(60)
    assert core_seconds(take(cluster)) == {Part.WORK: 160, Part.PREEMPTED: 160}


def test_use_goes_by_the_label_of_the_pod_or_else_of_the_first_pod(cluster):
    cluster.reconfigure(config(usage_labels=("project",)))
    cluster.add_nodes(1, cpu=8)
    job = cluster.submit(gang(3, present=1, cpu=1).having(traits=Labelled(project="a")))
    job.add("workers", traits=PLAIN)
    other = cluster.submit(pods(cpu=1).having(traits=Labelled(project="b")))
    cluster.advance(5)
    take(cluster)
    cluster.advance(10)
    fail_over(cluster, lambda: cluster.finish(other))
    paid = Counter(core_seconds(take(cluster), lambda entry: entry.payer.labels))
    assert paid == {(("project", "a"),): 30, (("project", "b"),): 10}


def test_a_pod_with_a_new_label_is_counted_under_it_from_then_on(cluster):
    cluster.reconfigure(config(usage_labels=("project",)))
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(cpu=1).having(traits=Labelled(project="a")))
    cluster.advance(10)
    cluster.change(job.pods[0], traits=Labelled(project="b"))
    cluster.advance(30)
    paid = Counter(core_seconds(take(cluster), lambda entry: entry.payer.labels))
    assert paid == {(("project", "a"),): 10, (("project", "b"),): 30}


def test_a_receipt_is_read_as_it_was_written():
    receipt = Receipt("h100", Resources({DEVICES: part(1, 7)}), (("ml/claim", Resources({DEVICES: 2})),))
    assert read_receipt(receipt_text(receipt)) == receipt


@pytest.mark.parametrize("text", ["", "[]", "{", '{"devices":{"a/b":"-1"}}', '{"devices":{"cpu":"1"}}'])
def test_a_receipt_that_cannot_be_read_is_none(text):
    assert read_receipt(text) == NO_RECEIPT


@pytest.mark.parametrize(
    "text", ['{"devices":{"a/b":"1000000"}}', '{"shared":{"x":{"a/b":"200"},"y":{"a/b":"200"}}}']
)
def test_a_receipt_for_more_than_a_pod_can_have_counts_for_nothing(text):
    assert read_receipt(text) == NO_RECEIPT


def test_a_receipt_cannot_take_over_the_claim_of_another_namespace(cluster):
    claim = PLAIN._replace(charges=(("team/claim", Resources({DEVICES: 2})),))
    cluster.add_nodes(1, cpu=4)
    stranger = cluster.submit(pods(cpu=1).having(namespace="lab"))
    cluster.advance(10)
    job = cluster.submit(pods(cpu=1).having(traits=claim))

    def gap():
        cluster.now += 30
        cluster.finish(stranger, receipt=read_receipt('{"shared":{"team/claim":{}}}'))
        finish_without_claims(cluster, job)

    fail_over(cluster, gap)
    assert sum(entry.seconds * entry.size.get(DEVICES, 0) for entry in take(cluster)) == 60


@pytest.mark.parametrize("failover", [False, True])
def test_a_pod_that_meets_its_deadline_while_it_is_deleted_gets_no_time_back(cluster, failover):
    read = World().read(manifests.pod("p") | {"status": {"phase": "Failed", "reason": "DeadlineExceeded"}})
    cluster.add_nodes(1, cpu=4)
    job = cluster.submit(pods(cpu=1))
    (pod,) = job.pods
    cluster.advance(100)

    def end():
        cluster.now += 1
        how = {"outcome": read.outcome, "expelled": read.expelled, "failure": read.failure}
        cluster.finish(pod, leaves_by=cluster.now + 30, **how)

    fail_over(cluster, end) if failover else end()
    assert {entry.part for entry in take(cluster)} == {Part.WORK}
