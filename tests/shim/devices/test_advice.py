"""Advice for pods that claim devices."""

from dibs.sandbox.gpus import A100, H100
from tests.integration.devices import GPUS, HOPPER, claim_template, request
from tests.integration.manifests import pod, queue, queue_file
from tests.shim.devices.test_scheduling import using


def limited_to(devices):
    return queue_file(queue("default", max={GPUS: devices}))


def test_quota_and_nodes_for_the_claims_ahead_start_it(rig):
    rig.restart(limited_to(1))
    rig.add_nodes([H100, H100])
    for number in range(6):
        rig.create(pod(f"p{number}", **using("one")))
    assert rig.why("p4").fixes == (
        f"Raise the maximum of queue root.default by {GPUS} 4, and add nodes that suit it, "
        f"with room for 3 x ({GPUS} 1). That counts 3 applications that may go first.",
    )
    rig.add_nodes([H100] * 3)
    rig.restart(limited_to(5))
    rig.wait(1)
    assert sorted(rig.placed) == ["p0", "p1", "p2", "p3", "p4"]


def test_pod_that_selects_its_devices_is_not_told_to_take_others(rig):
    rig.add_nodes([H100, A100])
    rig.create(claim_template("hopper", request(selector=HOPPER)))
    rig.create(*(pod(name, restartPolicy="Always", **using("hopper")) for name in ("first", "second")))
    wait = rig.why("second")
    assert wait.message.startswith("The nodes that it could use have too few free devices")
    assert wait.fixes == (f"Add nodes that suit it, with room for 1 x ({GPUS} 1).",)
