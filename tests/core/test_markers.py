"""A node that a gang is about to get has a pod on it, so that autoscalers do not take it for empty."""

from dataclasses import replace

import pytest

from dibs_core.decisions import MARKERS, CreateMarker
from tests.core import promises
from tests.core.builders import Needs, config, gang, pods, queue, shape
from tests.core.cluster import Cluster

QUEUES = queue("owner", guaranteed={"cpu": 1000}), queue("borrower")


@pytest.fixture
def cluster():
    return Cluster(config(*QUEUES, properties={"preemption.delay": "1s"}))


def preempt(cluster, count=2, **room):
    """The victims on all nodes but one leave at once."""
    nodes = cluster.add_nodes(count, cpu=1, **room)
    victims = [cluster.submit(pods(cpu=1).having(queue="root.borrower")).pods[0] for _ in nodes]
    job = cluster.submit(gang(count, cpu=1).having(queue="root.owner"))
    cluster.advance(2)
    cluster.delete(*victims[1:])
    cluster.advance(8)
    return job, nodes, victims[0]


def markers(cluster):
    return [pod for pod in cluster.pods.values() if pod.group == MARKERS]


def orders(cluster):
    return sum(isinstance(call, CreateMarker) for call in cluster.decided)


@pytest.mark.parametrize("count", [2, 40])
def test_the_nodes_are_marked_until_the_last_victim_has_left(cluster, count):
    job, nodes, slow = preempt(cluster, count)
    assert (job.marked, job.placed, cluster.usage("root.owner")) == (nodes, 0, {})

    cluster.delete(slow)
    assert job.placed == count
    cluster.advance(1)
    assert (markers(cluster), orders(cluster)) == ([], count)


def test_a_restart_keeps_them_and_they_go_with_their_gang(cluster):
    job, nodes, _ = preempt(cluster)
    before = markers(cluster)

    cluster.restart()
    cluster.advance(10)
    assert (markers(cluster), job.marked) == (before, nodes)

    cluster.manual = True
    cluster.delete(job)
    cluster.restart()
    cluster.advance(60)
    assert (cluster.pods, promises.remembered(cluster.scheduler), cluster.wake_at) == ({}, [], None)


def test_a_marker_takes_no_place_that_the_gang_needs(cluster):
    job, _, slow = preempt(cluster, pods=1)
    assert orders(cluster) == 0

    cluster.delete(slow)
    assert job.placed == 2


def test_one_with_a_size_is_deleted(cluster):
    job, _, _ = preempt(cluster)

    cluster.put(replace(markers(cluster)[0], shape=shape(memory="1Mi")))
    cluster.advance(1)

    assert len(job.marked) == 1


def test_a_gang_starts_although_its_markers_are_refused(cluster):
    cluster.refuse_placeholders = "forbidden"
    job, _, _ = preempt(cluster)

    cluster.advance(30)

    assert (job.placed, orders(cluster)) == (2, 2)


def test_a_gang_that_waits_for_volumes_has_its_nodes_marked(cluster):
    nodes = cluster.add_nodes(2, cpu=1)
    cluster.slow_volumes = True
    job = cluster.submit(gang(2, cpu=1).having(queue="root.owner", traits=Needs(volume=True)))
    cluster.advance(10)
    assert (job.marked, job.placed) == (nodes, 0)

    cluster.slow_volumes = False
    cluster.settle()
    cluster.advance(5)
    assert (markers(cluster), job.placed) == ([], 2)
