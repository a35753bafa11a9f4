"""`dibs reserve`, with the rights that the chart gives for it."""

import time

from dibs_shim.api.times import timestamp
from tests.integration.manifests import gang, pod, queue, queue_file
from tests.integration.observing.command import error, output, run
from tests.integration.test_maintenance import annotate
from tests.integration.test_preemption import evicted

RBAC = "rbac.authorization.k8s.io"
KEEP = "karpenter.sh/do-not-disrupt"


def reserver(cluster, allowed=True):
    name = f"{'reserver' if allowed else 'other'}-{cluster.namespace}"
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "dibs-reserver"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}] * allowed,
    }
    cluster.create(
        {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name}} | binding
    )
    token = cluster.control_plane.service_account_token(cluster.namespace, name)
    return cluster.control_plane.write_kubeconfig(f"kubeconfig-{name}", token, None)


def marks(cluster):
    return {
        node["metadata"]["name"]: node["metadata"].get("annotations", {})
        for node in cluster.api.items("Node")
    }


def test_nodes_that_are_free_soonest_are_reserved_taken_missed_and_given_back(cluster):
    kubeconfig = reserver(cluster)
    cluster.add_nodes(4)
    dibs = cluster.start_dibs(queue_file(queue("ml"), queue("web"), properties={"preemption.delay": "100ms"}))
    for number, seconds in ((1, 9000), (2, 5000), (3, 7000)):
        on = {"kubernetes.io/hostname": f"node-{number}"}
        cluster.create(
            pod(f"web-{number}", memory="1Gi", queue="web", activeDeadlineSeconds=seconds, nodeSelector=on)
        )
    cluster.wait_running("web-1", "web-2", "web-3")
    annotate(cluster, "node-4", f"{timestamp(time.time() + 600)}/{timestamp(time.time() + 900)}")
    cluster.patch("Node", "node-2", {"metadata": {"annotations": {KEEP: "true"}}})
    before = marks(cluster)

    def reserve(*arguments, kubeconfig=kubeconfig):
        return run("reserve", *arguments, "--server", dibs.url, kubeconfig=kubeconfig)

    soon = "--from", "now", "--for", "1h"
    assert "dibs-reserver" in error(reserve("ml", "--nodes", "2", *soon, kubeconfig=reserver(cluster, False)))
    assert "did you mean queue/root.ml" in error(reserve("mll", "--nodes", "2", *soon))
    assert "3 can be had; 1 is under maintenance from" in error(reserve("ml", "--nodes", "4", *soon))
    tried = reserve("ml", "--nodes", "2", *soon, "--dry-run").stdout.splitlines()
    assert ([line.split()[0] for line in tried], marks(cluster)) == (["Would", "node-2", "node-3"], before)
    assert "free by" in tried[1] and tried[1].endswith("so it overruns")

    assert reserve("ml", "--nodes", "2", *soon).stdout.startswith("Reserved 2 nodes for root.ml")
    assert marks(cluster)["node-3"][KEEP] == "true"
    assert "2 are reserved for root.ml from" in error(reserve("web", "--nodes", "2", *soon))
    cluster.wait_for(lambda: output(dibs, "nodes").count("Reserved") == 2)
    assert "This work overruns" in dibs.get("/?node=node-2").data.decode()
    cluster.create(*gang("train", 2, memory="1Gi", queue="ml"))
    cluster.wait_running("train-0", "train-1")
    assert evicted(cluster) == ["web-2", "web-3"]

    cluster.delete("Node", "node-3")
    cluster.wait_for(lambda: "1 of 2" in output(dibs, "nodes"))
    assert "1 of its 2 nodes lost" in dibs.get("/?view=nodes").data.decode()
    assert reserve("ml", "--cancel").stdout.startswith("Cancelled the reservation of node-2")
    assert marks(cluster)["node-2"] == before["node-2"]
    assert "no node is reserved" in error(reserve("ml", "--cancel"))
