"""Pods that are resized in place."""

import pytest

from dibs_core.records import NO_CHECKPOINT
from tests.core.builders import config, pods, queue, shape


@pytest.fixture
def elastic(cluster):
    cluster.reconfigure(config(queue("a", max={"cpu": 4}), queue("b", guaranteed={"cpu": 1})))
    cluster.add_nodes(1, cpu=13)
    job = cluster.submit(pods(cpu=1).having(queue="root.a", evict_last=True, priority=-1))
    cluster.advance(3600)
    return job


def test_only_a_resize_past_a_quota_is_warned_of_and_remembered(cluster, elastic):
    (pod,) = elastic.pods
    cluster.change(pod, shape=shape(cpu=4))
    assert not cluster.notices("ResizedPastQuota")
    for cpu in (12, 8):
        cluster.change(pod, shape=shape(cpu=cpu))
        (notice,) = cluster.notices("ResizedPastQuota")
        assert "queue root.a past its maximum, by cpu 8" in notice.message and notice.warning
        assert cluster.pods[pod.uid].checkpoint.oversized

    cluster.change(pod, shape=shape(cpu=2))
    assert cluster.pods[pod.uid].checkpoint == NO_CHECKPOINT


def test_a_resize_is_judged_by_what_is_left(cluster, elastic):
    cluster.submit(pods(cpu=2).having(queue="root.a"))
    against, uid = cluster.scheduler.views.against_resize, elastic.pods[0].uid
    assert against(uid, shape(cpu=2, memory="1Gi").size) is None
    assert against(uid, shape(cpu=3).size) == "the resize would take queue root.a past its maximum, by cpu 1"
    assert against("unknown", shape(cpu=99).size) is None


@pytest.mark.parametrize(("most", "evicted"), [(4, True), (13, False)])
def test_the_excess_is_preempted_first_while_it_is_one(cluster, elastic, most, evicted):
    other = cluster.submit(pods(cpu=1).having(queue="root.a", priority=-2))
    cluster.change(elastic.pods[0], shape=shape(cpu=12))
    cluster.restart()
    cluster.reconfigure(config(queue("a", max={"cpu": most}), queue("b", guaranteed={"cpu": 1})))

    owner = cluster.submit(pods(cpu=1).having(queue="root.b"))
    cluster.advance(120)

    assert (owner.placed, elastic.placed, other.placed) == (1, not evicted, evicted)
