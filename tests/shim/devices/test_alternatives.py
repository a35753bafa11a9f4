"""`firstAvailable` under quotas."""

from random import Random

import pytest

from dibs.sandbox.gpus import A100, DRIVER, H100
from tests.integration.devices import (
    AMPERE,
    GPUS,
    HOPPER,
    claim_template,
    device_class,
    first_available,
    option,
)
from tests.integration.manifests import gang, pod, queue, queue_file
from tests.shim.devices.rig import Rig
from tests.shim.devices.test_scheduling import using, with_pools

NEW, OLD = GPUS.replace(DRIVER, "h100"), GPUS.replace(DRIVER, "a100")
EITHER = using("either")


def offer(rig, quota, *nodes):
    rig.restart(queue_file(queue("default", max=quota)))
    rig.add_nodes(*nodes)
    either = first_available(new=option(device_class="h100"), old=option(device_class="a100"))
    rig.create(device_class("h100", HOPPER), device_class("a100", AMPERE), claim_template("either", either))


def models(rig):
    return rig.used(resource=NEW), rig.used(resource=OLD)


@pytest.mark.parametrize("nodes", [[[H100] * 2, [A100] * 2], [[H100, H100, A100, A100]]])
def test_a_full_quota_makes_a_pod_take_the_next_alternative(rig, nodes):
    offer(rig, {NEW: 1}, *nodes)
    rig.create(*(pod(f"p{n}", **EITHER) for n in range(4)))
    assert (len(rig.placed), models(rig)) == (3, (1, 2))
    assert "a quota rules out the claim's other alternatives" in rig.why("p3").message

    rig.finish(next(name for name, devices in rig.held.items() if devices == ["a/gpu-0"]))
    assert ("p3" in rig.placed, models(rig)) == (True, (1, 2))


@pytest.mark.parametrize("first", ["p0", "p1"])
def test_a_pod_waits_for_whichever_quota_has_room_first(rig, first):
    offer(rig, {NEW: 1, OLD: 1}, [H100, H100, A100, A100])
    for n in range(3):
        rig.create(pod(f"p{n}", **EITHER))
    assert rig.why("p2").reason == "QuotaExceeded"
    assert (NEW in rig.why("p2").message) != (OLD in rig.why("p2").message)
    rig.finish(first)
    assert ("p2" in rig.placed, models(rig)) == (True, (1, 1))


@pytest.mark.parametrize("restart", [False, True])
def test_a_gang_and_its_missing_members_take_what_the_quota_allows_them_all(rig, restart):
    offer(rig, {NEW: 2}, [H100] * 3, [A100] * 3)
    rig.create(pod("m-0", app="m", min_member=3, **EITHER))
    rig.wait(2)
    if restart:
        rig.restart()
        rig.wait(2)
    assert (rig.placed, rig.used(resource=OLD)) == ({"m-0": "b"}, 3)
    rig.create(*(pod(f"m-{n}", app="m", min_member=3, **EITHER) for n in (1, 2)))
    rig.wait(2)
    assert (list(rig.placed.values()), models(rig)) == (["b"] * 3, (0, 3))


def test_a_pool_is_charged_only_for_the_alternatives_that_it_could_give(rig):
    rig.restart(with_pools(queue("default", max={f"{GPUS}@new": 1})))
    rig.add_nodes([H100] * 2, labels={"age": "new"})
    rig.add_nodes([A100] * 2, labels={"age": "old"})
    rig.create(claim_template("either", first_available(new=option(1, HOPPER), old=option(2, AMPERE))))
    rig.create(*(pod(f"p{n}", **EITHER) for n in range(3)))
    assert sorted(rig.placed.values()) == ["a", "b"]
    assert (rig.used(resource=f"{GPUS}@new"), rig.used(resource=f"{GPUS}@old")) == (1, 2)


@pytest.mark.parametrize("seed", range(6))
def test_no_order_of_events_exceeds_a_quota_or_leaves_it_unused(seed):
    rig = Rig(random := Random(seed))
    offer(rig, {NEW: 2, OLD: 3}, [H100, H100, A100, A100], [H100] * 2, [A100] * 2)
    for item in (*gang("g", 2, **EITHER), *(pod(f"p{n}", **EITHER) for n in range(7))):
        rig.server.create(item)
    while rig.pods():
        for _ in range(3):
            while rig.step():
                assert rig.used(resource=NEW) <= 2
                assert rig.used(resource=OLD) <= 3
            rig.tick(1)
        assert len(rig.placed) >= min(len(rig.pods()), 3)
        rig.finish(random.choice(sorted(rig.placed)))
    rig.close()
