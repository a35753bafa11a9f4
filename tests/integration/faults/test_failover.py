"""A standby with too many objects to list again, whose watches lag behind the last leader's writes."""

import pytest

from dibs.sandbox.gpus import H100
from tests.integration.claim_log import with_gpus
from tests.integration.devices import claiming
from tests.integration.faults.constants import with_constant
from tests.integration.faults.proxy import POD_LIST, POD_WATCH, WRITE
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names, start_workers
from tests.integration.manifests import pod

CLAIMS = r"^GET /apis/resource.k8s.io/v1/resourceclaims\?"
PATIENT = 30
RENEWAL = r"^PUT /apis/coordination"


@pytest.fixture
def stand_by(start, tmp_path):
    def stand_by(proof_seconds=PATIENT):
        with_constant(tmp_path, "dibs_shim.api.watch", "_FEW", 0)
        return start(env=with_constant(tmp_path, "dibs_shim.api.watch", "_PROOF_SECONDS", proof_seconds))

    return stand_by


def hand_over(cluster, proxy, leader, standby):
    """Returns when the standby has led for long enough to have decided, if nothing held it back."""
    assert leader.stop() == 0
    cluster.wait_for(lambda: "scheduling" in standby.log)
    renewals = proxy.count(RENEWAL)
    cluster.wait_for(lambda: proxy.count(RENEWAL) > renewals)


def open_nodes(cluster):
    for node in cluster.api.items("Node"):
        cluster.patch("Node", node["metadata"]["name"], {"metadata": {"labels": {"open": "yes"}}})


def rounds(dibs):
    return dibs.metric("dibs_cycle_duration_seconds_count")


@pytest.mark.parametrize(
    "unseen",
    [[pod("unseen", **WHOLE_NODE)], gang("unseen", 2), [driver("unseen", 1)]],
    ids=["pod", "gang", "placeholder"],
)
def test_it_counts_the_last_binds_without_a_list(cluster, proxy, stand_by, unseen):
    cluster.add_nodes(2)
    cluster.create(pod("old", **WHOLE_NODE), pod("next", nodeSelector={"open": "yes"}, **WHOLE_NODE))
    leader = cluster.start_dibs()
    cluster.wait_running("old")
    standby = stand_by()
    lag = proxy.mute_watches(POD_WATCH)
    if unseen[0]["metadata"]["name"] != "unseen":
        cluster.add_node("third")
    cluster.create(*unseen)
    cluster.wait_running(*(each["metadata"]["name"] for each in unseen))
    open_nodes(cluster)
    lists = proxy.count(POD_LIST)
    assert b"dibs_queue_used" not in standby.get("/metrics").data

    hand_over(cluster, proxy, leader, standby)
    assert (proxy.count(WRITE), rounds(standby)) == (0, 0)
    lag.lift()
    cluster.annotate("old", {"any": "news"})

    cluster.wait_for(lambda: rounds(standby))
    assert proxy.count(WRITE) == 0
    cluster.finish("old")
    cluster.wait_running("next")
    assert proxy.count(POD_LIST) == lists
    if cluster.placeholders():
        start_workers(cluster, "unseen", 1)


def test_it_counts_the_last_allocations_without_a_list(cluster, proxy, stand_by):
    one = {"resourceClaims": claiming(template="one")}
    with with_gpus(cluster) as claims:
        cluster.create(*gang("first", 2, **one))
        leader = cluster.start_dibs()
        cluster.create(pod("next", nodeSelector={"open": "yes"}, **one))
        cluster.wait_for(lambda: len(cluster.items("ResourceClaim")) == 3)
        standby = stand_by()
        cluster.wait_for(lambda: proxy.watching(CLAIMS))
        lag = proxy.mute_watches(CLAIMS)
        claims.add_nodes([H100], [H100])
        cluster.wait_running(*names("first", 2))
        open_nodes(cluster)
        lists = proxy.count(CLAIMS + "limit=500")

        hand_over(cluster, proxy, leader, standby)
        cluster.annotate("next", {"any": "news"})
        renewals = proxy.count(RENEWAL)
        cluster.wait_for(lambda: proxy.count(RENEWAL) > renewals + 1)
        assert (set(claims.held()), rounds(standby)) == ({"first-0", "first-1"}, 0)
        lag.lift()
        cluster.finish(*names("first", 2))

        cluster.wait_running("next")
        assert proxy.count(CLAIMS + "limit=500") == lists


@pytest.mark.parametrize("fault", ["silent", "expired", "refused"])
def test_it_lists_if_its_watch_proves_nothing(cluster, proxy, stand_by, fault):
    cluster.create(pod("next", nodeSelector={"open": "yes"}, **WHOLE_NODE))
    leader = cluster.start_dibs()
    standby = stand_by(proof_seconds=1)
    proxy.mute_watches(POD_WATCH)
    cluster.add_node("only")
    cluster.create(pod("unseen", **WHOLE_NODE))
    cluster.wait_running("unseen")
    open_nodes(cluster)
    if fault == "silent":
        proxy.answer(POD_WATCH + ".*timeoutSeconds=1$", 200, times=1)
    elif fault == "expired":
        proxy.expire()
    else:
        proxy.answer(r"^GET /api/v1/pods\?limit=1$", 500)

    assert leader.stop() == 0

    cluster.wait_for(lambda: rounds(standby))
    assert (standby.metric("dibs_nodes_allocated", resource="memory"), proxy.count(WRITE)) == (2**30, 0)
