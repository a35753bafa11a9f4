"""`nvidia.com/gpu` on nodes that have only the DRA driver."""

import pytest

from dibs.sandbox.gpus import DRIVER, H100, gpu_class, gpu_slice
from dibs_shim.objects import kinds
from tests.integration.devices import GPU, GPUS, claiming, taint_rule
from tests.integration.manifests import container, gang, group, node, pod, queue, queue_file

ONE = {"resourceClaims": claiming(template="one")}


@pytest.fixture
def rig(rig):
    rig.server.patch("DeviceClass", DRIVER, gpu_class(extended=True))
    return rig


def plain(name, count=1, **fields):
    return pod(name, resources={GPU: count}, **fields)


def test_the_pod_gets_a_claim_that_ends_with_it(rig):
    rig.add_nodes([H100] * 3)
    rig.create(plain("p", 2), plain("q", 2))
    assert rig.held == {"p": ["a/gpu-0", "a/gpu-1"]}
    assert (rig.used(resource=GPU), rig.used()) == (2, 2)
    assert rig.why("q").reason == "Unschedulable"
    assert f"short by {GPU} 1" in rig.why("q").message

    rig.restart()
    rig.finish("p")
    assert list(rig.held) == ["q"]
    assert len(rig.server.objects["ResourceClaim"]) == 1


def test_a_node_that_has_the_resource_itself_needs_no_claim(rig):
    rig.add_nodes([H100], resources={GPU: 1})
    rig.add_nodes([H100])
    rig.create(plain("p"), plain("q"), plain("r"))
    assert sorted(rig.placed.values()) == ["a", "b"]
    assert list(rig.held.values()) == [["b/gpu-0"]]
    assert rig.used(resource=GPU) == 2


@pytest.mark.parametrize("last", ["class", "slice"])
def test_a_waiting_pod_starts_when_the_driver_comes(rig, last):
    rig.delete("DeviceClass", DRIVER)
    driver = [gpu_class(extended=True), gpu_slice("a", H100)][:: 1 if last == "slice" else -1]
    rig.create(node("a"), driver[0], plain("p"))
    assert rig.why("p").reason == "Unschedulable"
    rig.create(driver[1])
    assert rig.held == {"p": ["a/gpu-0"]}


def test_every_class_has_an_implicit_name(rig):
    rig.add_nodes([H100])
    rig.create(pod("p", resources={f"deviceclass.resource.kubernetes.io/{DRIVER}": 1}))
    assert (rig.held, rig.used(resource=GPU)) == ({"p": ["a/gpu-0"]}, 1)


def test_init_containers_borrow_the_devices_of_those_that_follow(rig):
    rig.add_nodes([H100] * 5)
    sidecar = container("sidecar", resources={GPU: 1}, restartPolicy="Always")
    inits = [container("first", resources={GPU: 2}), sidecar, container("last", resources={GPU: 3})]
    rig.create(plain("p", initContainers=inits))
    assert len(rig.held["p"]) == rig.used(resource=GPU) == 4


def test_one_quota_covers_requests_and_claims_once(rig):
    rig.restart(queue_file(queue("default", max={GPU: 3})))
    rig.add_nodes([H100] * 8)
    rig.create(plain("both", **ONE), pod("claims", **ONE))
    rig.create(plain("p"), pod("q", **ONE))
    assert (sorted(rig.placed), rig.used(resource=GPU), rig.used()) == (["both", "claims"], 3, 3)
    assert rig.why("p").reason == rig.why("q").reason == "QuotaExceeded"
    assert {name: rig.core.views.free("a")[name] for name in (GPU, GPUS)} == {GPU: 5, GPUS: 5}


@pytest.mark.parametrize("order", [1, -1])
def test_requests_and_claims_wait_for_each_other(rig, order):
    first, second = [plain("p"), pod("q", **ONE)][::order]
    rig.add_nodes([H100])
    rig.create(first)
    rig.create(second)
    assert f"pod ml/{first['metadata']['name']}" in rig.why(second["metadata"]["name"]).message
    rig.finish(first["metadata"]["name"])
    assert list(rig.held) == [second["metadata"]["name"]]


def test_a_gang_starts_whole_and_its_missing_members_devices_are_kept(rig):
    rig.add_nodes([H100] * 2)
    rig.create(*gang("large", 3, resources={GPU: 1}))
    assert not rig.server.objects["ResourceClaim"]
    rig.delete("Pod", "large-0", "large-1", "large-2")

    groups = [group("driver", 1), group("workers", 2, resources={GPU: 1})]
    rig.create(pod("driver", app="etl", group="driver", groups=groups))
    rig.restart()
    rig.create(pod("other", **ONE))
    rig.create(*(plain(f"w-{n}", app="etl", group="workers") for n in range(2)))
    assert sorted(rig.held) == ["w-0", "w-1"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_guarantee_takes_a_gpu_back_from_either_kind(rig, order):
    borrower, owner = [{"resources": {GPU: 1}}, ONE][::order]
    rig.restart(queue_file(queue("default"), queue("owner", guaranteed={GPU: 1})))
    rig.add_nodes([H100] * 2)
    rig.create(pod("a", **borrower), pod("b", **borrower))
    rig.create(pod("owner", queue="owner", **owner))
    rig.wait(35)
    assert len(rig.leaving) == 1
    rig.delete("Pod", *rig.leaving)
    assert "owner" in rig.held


def test_a_refused_claim_is_explained_and_tried_again(rig):
    rig.add_nodes([H100])
    rig.refused = lambda path: path.endswith("resourceclaims")
    rig.create(plain("p"))
    assert "refused to create claim p-extended-resources" in rig.why("p").message
    rig.refused = lambda path: False
    rig.wait(10)
    assert rig.held == {"p": ["a/gpu-0"]}


def test_a_pod_that_goes_to_a_device_plugin_after_all_loses_its_claim(rig):
    rig.add_nodes([H100])
    rig.refused = lambda path: path.endswith("binding")
    rig.create(plain("p"))
    rig.create(taint_rule("broken"), node("b", resources={GPU: 1}))
    rig.refused = lambda path: False
    rig.wait(10)
    assert (rig.placed, rig.held) == ({"p": "b"}, {})


def test_without_such_a_class_only_classes_are_watched(rig):
    rig.delete("DeviceClass", DRIVER)
    rig.restart()
    rig.create(node("a", resources={GPU: 1}), plain("p"))
    watched = [kind for kind in kinds.DEVICE_KINDS if rig.translator.catalog[kind] is kinds.Presence.SERVED]
    assert (rig.placed, watched) == ({"p": "a"}, [kinds.DEVICE_CLASSES])
