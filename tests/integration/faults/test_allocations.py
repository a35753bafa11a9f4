import re

import pytest

from dibs.sandbox.gpus import H100
from tests.integration.claim_log import with_gpus
from tests.integration.devices import claiming
from tests.integration.faults.proxy import BIND
from tests.integration.history import node_of
from tests.integration.manifests import gang, pod

ONE = {"resourceClaims": claiming(template="one")}
CLAIM_WRITE = r"^PATCH .*/resourceclaims/"
WRITE = f"{BIND}|{CLAIM_WRITE}"


@pytest.fixture
def claims(cluster):
    with with_gpus(cluster) as log:
        yield log


def create_with_claims(cluster, *pods):
    cluster.create(*pods)
    cluster.wait_for(lambda: all(pod["status"].get("resourceClaimStatuses") for pod in cluster.pods()))


def test_a_kill_after_every_write_leaks_no_device_and_gives_none_twice(cluster, proxy, start, claims):
    def landed():
        return sum(bool(re.search(WRITE, line)) for line in proxy.answered)

    claims.add_nodes([H100], [H100])
    create_with_claims(cluster, *gang("first", 2, **ONE), pod("second", **ONE))
    for write in range(1, 7):
        assert not all(map(node_of, cluster.pods("first")))
        if any(map(node_of, cluster.pods("first"))):
            assert set(claims.held()) == {"first-0", "first-1"}
        proxy.hang(WRITE, after=1)
        dibs = start()
        cluster.wait_for(lambda write=write: landed() == write, "the next write")
        dibs.kill()
        cluster.wait_for(lambda: not proxy.holding, "the proxy to drop the held writes")
        proxy.heal()
    cluster.wait_running("first-0", "first-1")

    start()
    cluster.finish("first-0", "first-1")
    cluster.wait_running("second")
    cluster.wait_for(lambda: set(claims.held()) == {"second"})


def test_a_gang_that_cannot_have_all_its_devices_gives_back_the_others(cluster, proxy, start, claims):
    claims.add_nodes([H100], [H100])
    create_with_claims(cluster, *gang("pair", 2, **ONE))
    held = proxy.hang(f"{CLAIM_WRITE}pair-1.*/status", then=403)
    start()
    cluster.wait_for(lambda: set(claims.held()) == {"pair-0"} and held.hits)

    refusal = proxy.answer(f"{CLAIM_WRITE}pair-1", 403)
    held.lift()
    cluster.wait_for(lambda: claims.held() == {})
    cluster.wait_reason("pair-1", "BindRefused", "refused to allocate claim pair-1")
    assert cluster.history.binds() == []

    refusal.lift()
    cluster.wait_running("pair-0", "pair-1")


def test_what_a_killed_leader_allocated_in_vain_is_freed(cluster, proxy, start, claims):
    claims.add_nodes([H100], [H100])
    create_with_claims(cluster, *gang("pair", 2, **ONE), pod("single", **ONE))
    proxy.hang(BIND)
    dibs = start()
    cluster.wait_for(lambda: len(claims.held()) == 2)
    dibs.kill()
    cluster.wait_for(lambda: not proxy.holding)
    proxy.heal()
    cluster.patch("Node", "node-2", {"spec": {"unschedulable": True}})

    start()

    cluster.wait_running("single")
    cluster.wait_for(lambda: claims.held() == {"single": ["node-1/gpu-0"]})
