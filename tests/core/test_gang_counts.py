"""A gang waits for the members that will come, all of them and no others, at the sizes that they have."""

from itertools import permutations

import pytest

from dibs_core.decisions import Save
from dibs_core.records import Outcome, Reason, Source
from dibs_core.resources import Resources
from tests.core import promises
from tests.core.builders import amounts, config, gang, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.owners import Owner, role


def job_of(cluster, parallelism, count, source=Source.MIN_MEMBER, **said):
    said = {"remaining": True, "wanted": parallelism} | said
    job = Owner(cluster, role("members", parallelism, cpu=1), source=source, count=count, **said)
    job.make("members", parallelism)
    return job


def wind_down(job, left, spent):
    job.change(roles=(role("members", left, cpu=1),), wanted=left, spent=spent)


@pytest.mark.parametrize("first", ["failed for good", "succeeded", "succeeded, and was deleted"])
def test_the_last_index_of_a_job_retries_alone(cluster, first):
    cluster.add_nodes(2, cpu=1)
    job = job_of(cluster, 2, 2)
    over, retried = job.pods
    cluster.finish(over, outcome=Outcome.FAILED if first == "failed for good" else Outcome.SUCCEEDED)
    wind_down(job, 1, 1)
    if "deleted" in first:
        cluster.delete(over)
    cluster.finish(retried, outcome=Outcome.FAILED)
    cluster.change_node(over.node, taints="cordon")
    job.make("members")
    cluster.advance(1)
    assert (job.placed, job.placeholders) == (1, [])


def test_the_indexes_that_are_left_still_start_together(cluster):
    nodes = cluster.add_nodes(4, cpu=1)
    job = job_of(cluster, 4, 4)
    succeeded, *others = job.pods
    cluster.finish(succeeded)
    cluster.finish(*others, outcome=Outcome.FAILED)
    wind_down(job, 2, 2)
    for node in nodes[1:]:
        cluster.change_node(node, taints="cordon")
    job.make("members", 2)
    assert job.placed == 0
    cluster.change_node(nodes[1], taints=None)
    assert job.placed == 2


def test_task_groups_do_not_wait_for_an_index_that_has_failed_for_good(cluster):
    cluster.add_nodes(1, cpu=1)
    job = Owner(cluster, source=Source.ALL, wanted=1, spent=1)
    job.work = gang(2, cpu=1)
    job.add("workers")
    assert job.placed == 1


def test_a_number_beyond_what_the_owner_runs_counts_since_that_may_be_raised(cluster):
    cluster.add_nodes(2, cpu=1)
    assert job_of(cluster, 2, 8).placed == 0


@pytest.mark.parametrize("limit", ["quota", "node"])
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "sizes",
    [*dict.fromkeys(permutations([("250m", 1), ("250m", 1), (2, 1)])), [("500m", 2), (2, 0), ("500m", 1)]],
    ids=str,
)
def test_adjusted_workers_that_fit_together_all_start(limit, together, sizes):
    most = {"cpu": 4, "memory": "4Gi"}
    adjust = {"dibs.gang.mismatch": "adjust"}
    cluster = Cluster(config(queue("q", max=most if limit == "quota" else {}), properties=adjust))
    cluster.add_nodes(2 if limit == "quota" else 1, **most)
    groups = group("driver", 1, cpu=1, memory="1Gi"), group("workers", 3, cpu=1, memory="1Gi")
    job = cluster.submit(gang_of(*groups, present=1).having(queue="root.q"))
    cluster.advance(1)
    cluster.manual = together
    for cpu, memory in sizes:
        job.add("workers", shape(cpu=cpu, memory=f"{memory}Gi"))
    cluster.advance(1)
    assert (job.placed, job.placeholders) == (4, [])
    promises.no_node_is_overcommitted(cluster)
    promises.no_quota_is_exceeded(cluster)


def test_adjusted_workers_that_do_not_fit_together_all_wait():
    cluster = Cluster(config(queue("q", max={"cpu": 4}), properties={"dibs.gang.mismatch": "adjust"}))
    cluster.add_nodes(2, cpu=4)
    work = gang_of(group("driver", 1, cpu=1), group("workers", 3, cpu=1), present=1)
    job = cluster.submit(work.having(queue="root.q"))
    cluster.advance(1)
    cluster.manual = True
    for cpu in ("250m", 1, 2):
        job.add("workers", shape(cpu=cpu))
    cluster.advance(1)
    assert (job.placed, job.wait.reason) == (1, Reason.QUOTA_EXCEEDED)


def test_members_that_a_job_gains_while_no_dibs_runs_are_admitted_together(cluster):
    cluster.add_nodes(3, cpu=1)
    job = job_of(cluster, 2, 0, Source.ALL)
    cluster.manual = True
    wind_down(job, 4, 0)
    job.make("members", 2)
    cluster.restart()
    cluster.manual = False
    cluster.advance(1)
    assert job.placed == 2
    cluster.add_nodes(1, cpu=1)
    cluster.advance(1)
    assert job.placed == 4


def test_a_jobs_last_pods_end_without_a_write_for_each(cluster):
    cluster.add_nodes(8, cpu=1)
    job = job_of(cluster, 8, 0, Source.ALL)
    before = len(cluster.decided)
    for spent, pod in enumerate(job.pods[1:-1], 1):
        cluster.finish(pod)
        wind_down(job, 8 - spent, spent)
    assert not [call for call in cluster.decided[before:] if isinstance(call, Save)]


@pytest.mark.parametrize("restarts", [False, True])
def test_autoscalers_are_shown_the_added_members_that_do_not_exist_yet(cluster, restarts):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("members", 2, cpu=1), source=Source.ALL)
    job.make("members", 2)
    job.scale("members", 6)
    job.make("members")
    cluster.advance(2)
    if restarts:
        cluster.restart()
        cluster.advance(10)
    reasons = [
        cluster.scheduler.explain(pod.uid, cluster.now).reason for pod in job.pending + job.placeholders
    ]
    assert (job.placed, job.held, reasons) == (2, 0, [Reason.UNSCHEDULABLE] * 4)

    job.make("members")
    assert len(job.placeholders) == 2
    cluster.add_nodes(3, cpu=1)
    cluster.advance(2)
    assert (job.placed, job.held, len(job.placeholders)) == (4, 2, 2)


@pytest.mark.parametrize("end", ["scaled back", "deleted"])
def test_what_an_addition_has_shown_goes_with_it(cluster, end):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("members", 2, cpu=1), source=Source.ALL)
    job.make("members", 2)
    job.scale("members", 6)
    added = job.make("members")
    cluster.advance(2)
    assert len(job.placeholders) == 3

    if end == "scaled back":
        job.scale("members", 2)
    cluster.delete(*(added if end == "scaled back" else [job]))
    assert job.placeholders == []


@pytest.mark.parametrize(
    ("total", "guaranteed", "evicted"),
    [({"cpu": "2500m"}, 3, 3), ({"cpu": 2, "gpu": 3}, 3, 3), ({"cpu": 3}, 2, 0)],
)
def test_a_guarantee_covers_all_of_a_pod_groups_min_resources(total, guaranteed, evicted):
    cluster = Cluster(
        config(queue("owed", guaranteed={"cpu": guaranteed, "gpu": guaranteed}), queue("other"))
    )
    cluster.add_nodes(4, cpu=1, gpu=1)
    borrower = cluster.submit(pods(6, cpu=1, gpu=1).having(queue="root.other"))
    said = {"min_member": 1, "min_resources": Resources(amounts(**total)), "queue": "root.owed"}
    job = Owner(cluster, source=Source.POD_GROUP, **said)
    job.make(size=shape(cpu=1))
    assert ("unmet guarantee" in job.wait.message) == bool(evicted)
    cluster.advance(100)
    assert (job.placed, len(borrower.pods)) == (bool(evicted), 6 - evicted)
