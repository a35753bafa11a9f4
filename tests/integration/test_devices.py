"""Devices by claim, with the real claim controller. The finer points are in tests/shim/devices."""

from pathlib import Path

import pytest

from dibs.sandbox.gpus import A100, DRIVER, H100
from tests.integration.books import books, wait_for_empty_books
from tests.integration.claim_log import with_gpus
from tests.integration.devices import (
    AMPERE,
    ATTRIBUTES,
    FINALIZER,
    GPUS,
    HOPPER,
    claim_template,
    claiming,
    device_claim,
    device_class,
    device_slice,
    first_available,
    option,
    request,
)
from tests.integration.manifests import gang, group, pod, queue, queue_file

ONE = {"resourceClaims": claiming(template="one")}


@pytest.fixture
def claims(cluster):
    with with_gpus(cluster) as log:
        yield log


def test_the_example_runs_whole_and_the_next_gang_gets_its_devices(cluster, claims):
    claims.add_nodes([H100] * 4, [A100] * 4, [H100] * 4)
    dibs = cluster.start_dibs()
    cluster.kubectl("apply", "-f", Path(__file__).parents[2] / "examples" / "devices.yaml")
    train = cluster.wait_pods("train", 4, "Running")
    assert sorted(map(cluster.node_of, train)) == ["node-1", "node-1", "node-3", "node-3"]
    assert books(dibs)["nodes"][GPUS] == 8

    cluster.create(*gang("next", 3, resourceClaims=claiming(template="two-h100")))
    message = cluster.wait_reason("next-2", "Unschedulable", "In use by")
    assert f"1 has no devices of class {DRIVER} matching `{HOPPER}`" in message
    assert f"short by {GPUS} 6" in message and "/train" in message
    cluster.finish(*train[:2])
    cluster.wait_reason("next-2", "Unschedulable", "2 fit now")
    assert claims.ever_allocated == set(train)

    cluster.finish(*train[2:])
    cluster.finish("next-0", "next-1", "next-2")
    wait_for_empty_books(cluster, dibs)
    cluster.wait_for(lambda: claims.held() == {})


def test_a_gang_that_declares_devices_starts_though_no_pod_has_a_claim_yet(cluster, claims):
    claims.add_nodes([H100] * 2)
    cluster.start_dibs()
    groups = [group("driver", 1), group("workers", 2, resources={GPUS: 1})]
    cluster.create(pod("driver", app="etl", group="driver", groups=groups))
    cluster.wait_running("driver")
    cluster.create(*(pod(f"worker-{n}", app="etl", group="workers", **ONE) for n in range(2)))
    cluster.wait_running("worker-0", "worker-1")


def test_a_shared_claim_is_charged_once_and_gets_its_config(cluster, claims):
    def opaque(name, **fields):
        return {"opaque": {"driver": DRIVER, "parameters": {"from": name}}, **fields}

    claims.add_nodes([A100] * 2, [A100] * 2)
    choice = first_available(new=option(1, HOPPER, "tuned"), old=option(1, AMPERE, "tuned"))
    config = [opaque("new", requests=["gpu/new"]), opaque("old", requests=["gpu/old"]), opaque("any")]
    cluster.create(
        device_class("tuned", config=[opaque("class")]), device_claim("ours", choice, config=config)
    )
    tuned = GPUS.replace(DRIVER, "tuned")
    dibs = cluster.start_dibs(queues=queue_file(queue("default", max={tuned: 1})))

    cluster.create(*gang("mps", 3, resourceClaims=claiming("ours")))
    cluster.wait_running("mps-0", "mps-1", "mps-2")
    cluster.create(pod("late", resourceClaims=claiming("ours")))
    cluster.wait_running("late")
    cluster.create(claim_template("own", request(device_class="tuned")))
    cluster.create(pod("other", resourceClaims=claiming(template="own")))
    cluster.wait_reason("other", "QuotaExceeded", tuned)

    node = cluster.node_of("late")
    assert claims.held() == {"late mps-0 mps-1 mps-2": [f"{node}/gpu-0"]}
    assert books(dibs)["root.default"][tuned] == 1
    allocation = cluster.get("ResourceClaim", "ours")["status"]["allocation"]
    assert allocation["devices"]["results"][0]["request"] == "gpu/old"
    assert allocation["devices"]["config"] == [
        opaque("class", source="FromClass", requests=["gpu/old"]),
        opaque("old", source="FromClaim", requests=["gpu/old"]),
        opaque("any", source="FromClaim"),
    ]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    assert allocation["nodeSelector"] == {"nodeSelectorTerms": [term]}

    cluster.finish("mps-0", "mps-1", "mps-2", "late")
    cluster.wait_running("other")


def test_mistakes_hold_only_their_pods_until_they_are_mended(cluster, claims):
    claims.add_nodes([H100] * 2)
    cluster.start_dibs()
    cluster.create(
        claim_template("errs", request(selector=f"{ATTRIBUTES}.profile == '1g.5gb'")),
        claim_template("nic", request(device_class="nic")),
        pod("errs", resourceClaims=claiming(template="errs")),
        pod("no-claim", resourceClaims=claiming("later")),
        pod("no-class", resourceClaims=claiming(template="nic")),
        device_claim("empty") | {"spec": {}},
        pod("fine", resourceClaims=claiming("empty", template="one")),
    )
    cluster.wait_running("fine")
    cluster.wait_reason("errs", "WaitingForDevices", 'fails: Key not found in map : "profile"')
    cluster.wait_reason("no-claim", "WaitingForDevices", "ResourceClaim later does not exist")
    cluster.wait_reason("no-class", "WaitingForDevices", "DeviceClass nic of template nic does not exist")

    cluster.create(device_claim("later"), device_class("nic", "device.driver == 'nic.example.com'"))
    cluster.wait_reason("no-class", "Unschedulable", "has no devices of class nic")
    cluster.create(device_slice("fabric", "nic.example.com", ["port-0"], allNodes=True))
    cluster.wait_running("no-claim", "no-class")


def test_the_kubelet_fails_a_pod_whose_device_is_missing_or_taken(cluster):
    cluster.needs("1.34", "resource claims")
    refused = cluster.expect_refusals()
    cluster.add_nodes(2)
    cluster.create(device_slice("node-1", DRIVER, ["gpu-0"], nodeName="node-1"))

    def run(name, node, device):
        created = cluster.create(device_claim(name), pod(name, resourceClaims=claiming(name)))
        if device:
            result = {"request": "gpu", "driver": DRIVER, "pool": "node-1", "device": device}
            consumer = {"resource": "pods", "name": name, "uid": created["metadata"]["uid"]}
            status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": [consumer]}
            cluster.patch("ResourceClaim", name, {"metadata": {"finalizers": [FINALIZER]}})
            cluster.patch("ResourceClaim", f"{name}/status", {"status": status})
        cluster.bind(name, node)
        cluster.wait_for(lambda: cluster.phase(name) != "Pending")
        return cluster.pod(name)["status"].get("message", "runs")

    assert run("first", "node-1", "gpu-0") == "runs"
    assert "is taken by first" in run("second", "node-1", "gpu-0")
    assert "is not on the node" in run("unknown", "node-1", "gpu-1")
    assert "is not on the node" in run("elsewhere", "node-2", "gpu-0")
    assert "is not allocated" in run("bare", "node-1", None)
    cluster.finish("first")
    assert run("third", "node-1", "gpu-0") == "runs"
    assert len(refused) == 4
    cluster.delete("ResourceClaim", "first", "second", "unknown", "elsewhere", "bare", "third")


def test_a_cluster_without_the_api_says_so_and_runs_other_pods(cluster):
    if cluster.api.serves("resource.k8s.io/v1"):
        pytest.skip("Only Kubernetes before 1.34 lacks resource claims")
    cluster.add_nodes(1)
    cluster.start_dibs()
    # Where the feature gate is off, the server drops the field.
    claimed = "resourceClaims" in cluster.create(pod("claims", **ONE))["spec"]
    cluster.create(pod("plain"))
    cluster.wait_running("plain")
    if claimed:
        cluster.wait_reason("claims", "Unsupported", "Kubernetes 1.34")
    else:
        cluster.wait_running("claims")
