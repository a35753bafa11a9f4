"""What Kubernetes 1.36 and 1.37 switch on for devices. On 1.34 and 1.35 these tests have the gates on."""

import re
from collections import Counter

import pytest

from dibs.sandbox import gpus
from dibs.sandbox.gpus import DRIVER, H100
from dibs.sandbox.programs import kubernetes_minor
from tests.integration.books import books, wait_for_empty_books
from tests.integration.claim_log import with_gpus
from tests.integration.devices import (
    GPU,
    claim_template,
    claiming,
    device_claim,
    device_slice,
    partition,
    reporting,
    request,
    share,
    taint_rule,
)
from tests.integration.manifests import container, gang, group, pod, queue, queue_file
from tests.integration.observing.command import output


def using(template):
    return {"resourceClaims": claiming(template=template)}


@pytest.fixture
def claims(cluster):
    with with_gpus(cluster, extended=True) as log:
        yield log


def test_shares_of_a_gang_count_in_the_quota_and_show_everywhere(cluster, claims):
    for _ in range(2):
        cluster.create(gpus.shared_slice(cluster.add_node(), H100, H100))
    cluster.create(claim_template("quarter", share("20000Mi")))
    dibs = cluster.start_dibs(queue_file(queue("default", max={GPU: "1.3"})))
    cluster.create(*gang("g", 5, **using("quarter")))
    cluster.wait_running(*(f"g-{n}" for n in range(5)))
    assert sorted(Counter(device for held in claims.held().values() for device in held).values()) == [1, 4]
    cluster.create(pod("more", **using("quarter")))
    cluster.wait_reason("more", "QuotaExceeded", f"{GPU} 0.25")
    assert books(dibs)["root.default"][GPU] == books(dibs)["nodes"][GPU] == 1.25
    assert "1.25" in output(dibs, "queues")
    assert "0.25" in output(dibs, "why", "more", "-n", cluster.namespace)
    name = cluster.node_of("g-0")
    rest = "/ws/v1/partition/default"
    paths = [
        "/",
        "/?view=nodes",
        "/?view=queues",
        "/?view=apps",
        "/?view=usage",
        "/?queue=root.default",
        f"/?node={name}",
        f"/?app={cluster.namespace}/g",
    ]
    paths += [f"{rest}/{part}" for part in ("queues", "nodes", "applications/active", "usage/users")]
    answers = {
        path: dibs.get(path)
        for path in [*paths, "/ws/v1/partitions", "/ws/v1/dibs/apps", "/ws/v1/dibs/nodes"]
    }
    for path, answer in answers.items():
        assert (answer.status, re.findall(r"Fraction|\b[15]/4\b", answer.data.decode())) == (200, []), path
    assert answers[f"{rest}/queues"].json()["allocatedResource"][GPU] == 1.25
    assert "1.25" in output(dibs, "apps") and "/2" in output(dibs, "nodes") and GPU in output(dibs, "usage")

    cluster.finish(*(f"g-{n}" for n in range(5)))
    cluster.finish("more")
    wait_for_empty_books(cluster, dibs)


def test_partitions_and_whole_gpus_share_a_node(cluster, claims):
    cluster.create(gpus.mig_class(), claim_template("large", partition("3g.40gb")))
    cluster.create(*gpus.mig_slices(cluster.add_node(), 2, apart=kubernetes_minor() > 34))
    cluster.start_dibs()
    cluster.create(*gang("g", 2, **using("large")))
    cluster.wait_running("g-0", "g-1")
    cluster.create(pod("whole", resources={GPU: 1}))
    cluster.wait_running("whole")
    cluster.create(pod("next", **using("one")))
    cluster.wait_reason("next", "Unschedulable", "In use by")
    cluster.finish("g-0", "g-1")
    cluster.wait_running("next")


def test_a_gang_that_requests_gpus_gets_claims_where_there_is_only_the_driver(cluster, claims):
    claims.add_nodes([H100] * 3)
    dibs = cluster.start_dibs()
    member = {"app": "g", "group": "w", "groups": [group("w", 3, resources={GPU: 1})], "resources": {GPU: 1}}
    cluster.create(pod("w-0", initContainers=[container("init", resources={GPU: 1})], **member))
    cluster.wait_running("w-0")
    cluster.create(pod("other", **using("one")))
    cluster.wait_reason("other", "Unschedulable")
    cluster.create(pod("w-1", **member), pod("w-2", **member))
    cluster.wait_running("w-1", "w-2")
    assert sorted(claims.held()) == ["w-0", "w-1", "w-2"]
    assert books(dibs)["nodes"][GPU] == 3

    cluster.finish("w-0", "w-1", "w-2")
    cluster.finish("other")
    wait_for_empty_books(cluster, dibs)
    if kubernetes_minor() == 34:
        # Its controller clears such a claim only when the pod is deleted.
        for name in ("w-0", "w-1", "w-2"):
            cluster.api.delete("Pod", name, cluster.namespace, gracePeriodSeconds=0)
    cluster.wait_for(lambda: claims.held() == {})


def test_a_tainted_device_that_must_be_attached_goes_to_the_pod_that_tolerates_it(cluster, claims):
    slow = {"bindingConditions": ["attached"], "bindingFailureConditions": ["failed"], "bindsToNode": True}
    device = gpus.gpu("a", 0) | slow | {"taints": [{"key": "hot", "effect": "NoExecute"}], "allNodes": True}
    cluster.add_node()
    cluster.create(device_slice("fabric", DRIVER, [device], perDeviceNodeSelection=True))
    cluster.create(
        device_claim("c", request(tolerations=[{"key": "hot", "operator": "Exists", "effect": "NoExecute"}]))
    )
    cluster.start_dibs()
    cluster.create(pod("careful", **using("one")), pod("p", resourceClaims=claiming("c")))
    cluster.wait_reason("careful", "Unschedulable", "without the taint hot")
    cluster.wait_reason("p", "WaitingForDevices", "binding conditions")
    cluster.wait_for(claims.held)
    claim = cluster.api.get("ResourceClaim", "c", cluster.namespace)
    cluster.api.patch("ResourceClaim", "c/status", reporting(claim, "attached"), cluster.namespace)
    cluster.wait_running("p")


def test_a_gpu_that_a_rule_marks_as_broken_is_not_given_out(cluster, claims):
    cluster.needs("1.37", "DeviceTaintRules")
    claims.add_nodes([H100] * 2)
    cluster.create(taint_rule("broken", "NoExecute", driver=DRIVER, device="gpu-0"))
    cluster.start_dibs()
    cluster.create(pod("p", resources={GPU: 1}))
    cluster.wait_running("p")
    cluster.create(pod("q", **using("one")))
    cluster.wait_reason("q", "Unschedulable", "without the taint broken")
    assert claims.ever_allocated == {"p"}
    cluster.api.delete("DeviceTaintRule", "broken")
    cluster.wait_running("q")
