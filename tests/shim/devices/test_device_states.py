"""Devices that are tainted, that have to be attached first, or that each name their own nodes."""

import pytest

from dibs.sandbox.gpus import DRIVER, H100, gpu, gpu_slice
from tests.integration.devices import (
    GPUS,
    claim_template,
    claiming,
    device_claim,
    device_slice,
    reporting,
    request,
    taint_rule,
)
from tests.integration.manifests import gang, group, node, pod, queue, queue_file

ONE = {"resourceClaims": claiming(template="one")}
SLOW = {"bindingConditions": ["attached"], "bindingFailureConditions": ["failed"], "bindsToNode": True}


def allocation(rig, claim):
    return rig.server.objects["ResourceClaim"][claim]["status"]["allocation"]


def report(rig, claim, condition):
    rig.server.patch("ResourceClaim", claim, reporting(rig.server.objects["ResourceClaim"][claim], condition))
    rig.settle()


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        (taint_rule("broken", driver=DRIVER, pool="a", device="gpu-0"), 3),
        (taint_rule("broken", "NoExecute", device="gpu-0"), 2),
        (taint_rule("broken", pool="a"), 2),
        (taint_rule("broken"), 0),
        (taint_rule("broken", driver="other.io"), 4),
        (taint_rule("broken", "None"), 4),
        (taint_rule("broken") | {"spec": {"taint": {"key": "broken", "effect": "NoSchedule"}}}, 4),
    ],
)
def test_a_rule_keeps_devices_from_pods_until_it_is_deleted(rig, rule, left):
    rig.create(rule)
    rig.add_nodes([H100] * 2, [H100] * 2)
    rig.create(*(pod(f"p-{n}", **ONE) for n in range(4)))
    assert len(rig.placed) == left
    assert left == 4 or "without the taint broken" in rig.why("p-3").message
    rig.delete("DeviceTaintRule", "broken")
    assert len(rig.placed) == 4


@pytest.mark.parametrize(
    ("toleration", "placed"),
    [
        ({"operator": "Exists"}, True),
        (
            {
                "key": "hot",
                "operator": "Equal",
                "value": "very",
                "effect": "NoExecute",
                "tolerationSeconds": 0,
            },
            True,
        ),
        ({"key": "hot", "operator": "Equal", "value": "a little"}, False),
        ({"key": "cold", "operator": "Exists"}, False),
        ({"operator": "Exists", "effect": "NoSchedule"}, False),
    ],
)
def test_a_toleration_opens_a_device_and_is_copied_to_the_allocation(rig, toleration, placed):
    hot = gpu("a", 0) | {"taints": [{"key": "hot", "value": "very", "effect": "NoExecute"}]}
    rig.create(node("a"), device_slice("a", DRIVER, [hot], nodeName="a"))
    rig.create(device_claim("c", request(tolerations=[toleration])), pod("p", resourceClaims=claiming("c")))
    assert bool(rig.placed) == placed
    assert not placed or allocation(rig, "c")["devices"]["results"][0]["tolerations"] == [toleration]


def test_all_is_not_met_while_one_is_tainted(rig):
    rig.add_nodes([H100] * 2)
    rig.create(taint_rule("broken", device="gpu-1"), claim_template("all", request("All")))
    rig.create(pod("p", resourceClaims=claiming(template="all")))
    assert "cannot give all" in rig.why("p").message


def test_no_pod_joins_a_claim_for_whose_device_it_would_be_evicted(rig):
    rig.add_nodes([H100])
    rig.create(device_claim("c"), pod("p", resourceClaims=claiming("c")))
    rig.create(taint_rule("broken", "NoExecute"), pod("q", resourceClaims=claiming("c")))
    assert "has a device with the taint broken" in rig.why("q").message


def test_a_missing_member_gives_up_a_device_that_is_tainted_for_a_sound_one(rig):
    rig.add_nodes([H100] * 2)
    groups = [group("driver", 1), group("workers", 1, resources={GPUS: 1})]
    rig.create(pod("driver", app="etl", group="driver", groups=groups))
    rig.create(taint_rule("broken", device="gpu-0"))
    rig.create(pod("other", **ONE))
    rig.create(pod("worker", app="etl", group="workers", **ONE))
    assert rig.held == {"worker": ["a/gpu-1"]}


def add_slow(rig, count):
    rig.create(
        node("a"), device_slice("fabric", DRIVER, [gpu("a", n) | SLOW for n in range(count)], allNodes=True)
    )


def test_a_gang_is_bound_when_all_its_devices_are_attached_even_after_a_restart(rig):
    add_slow(rig, 2)
    rig.create(*gang("g", 2, **ONE))
    assert allocation(rig, "g-0-own")["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]["values"] == [
        "a"
    ]
    held = rig.held
    report(rig, "g-0-own", "attached")
    rig.restart()
    rig.wait(30)
    assert (rig.placed, rig.held) == ({}, held)
    assert [rig.why(name).reason for name in ("g-0", "g-1")] == ["WaitingForDevices"] * 2
    report(rig, "g-1-own", "attached")
    assert len(rig.placed) == 2


@pytest.mark.parametrize("cause", ["reports failed", "has yet to report attached"])
def test_a_device_that_is_not_attached_is_given_back(rig, cause):
    add_slow(rig, 1)
    rig.create(pod("p", **ONE))
    if "failed" in cause:
        report(rig, "p-own", "failed")
    else:
        rig.tick(599)
        rig.settle()
        assert rig.why("p").reason == "WaitingForDevices"
        rig.wait(1)
    assert (rig.held, rig.why("p").reason) == ({}, "BindRefused")
    assert cause in rig.why("p").message


def test_a_device_that_is_ready_goes_first(rig):
    add_slow(rig, 1)
    rig.create(gpu_slice("a", H100), pod("p", **ONE))
    assert (rig.placed, rig.held) == ({"p": "a"}, {"p": ["a/gpu-0"]})


def test_each_device_may_name_its_own_nodes(rig):
    term = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
    devices = [gpu("a", 0) | {"nodeName": "a"}, gpu("a", 1) | {"nodeSelector": {"nodeSelectorTerms": [term]}}]
    rig.create(node("a"), node("b", labels={"rack": "1"}), node("c"))
    rig.create(device_slice("fabric", DRIVER, devices, perDeviceNodeSelection=True))
    rig.create(*(pod(f"p-{n}", **ONE) for n in range(3)))
    assert {rig.placed[name]: held for name, held in rig.held.items()} == {
        "a": ["fabric/gpu-0"],
        "b": ["fabric/gpu-1"],
    }


def test_preemption_keeps_devices_of_the_network_for_the_preemptor(rig):
    rig.restart(queue_file(queue("default"), queue("owner", guaranteed={GPUS: 2})))
    rig.create(
        *(node(name, cpu=8, labels={"name": name}) for name in "ab"), claim_template("two", request(2))
    )
    rig.create(device_slice("fabric", DRIVER, [gpu("a", n) for n in range(3)], allNodes=True))
    on_b = {"app": "borrower", "nodeSelector": {"name": "b"}, **ONE}
    rig.create(*(pod(f"p-{n}", **on_b) for n in range(5)))
    rig.create(
        pod("owner", queue="owner", nodeSelector={"name": "a"}, resourceClaims=claiming(template="two"))
    )
    rig.wait(35)
    first, second = rig.leaving
    rig.delete("Pod", first)
    assert len(rig.held) == 2
    rig.delete("Pod", second)
    assert (len(rig.held["owner"]), rig.leaving) == (2, [])
