"""What keeps autoscalers from removing the nodes of a gang. `make karpenter` tries it on a real one."""

from tests.integration.history import is_marker, name_of, node_of
from tests.integration.manifests import gang, pod, queue, queue_file, taint

KARPENTER, AUTOSCALER = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"


def protections(found):
    annotations = found["metadata"].get("annotations", {})
    return annotations.get(KARPENTER), annotations.get(AUTOSCALER)


def test_only_the_members_of_a_finite_gang_are_protected_and_their_own_word_counts(cluster):
    cheap = queue("cheap", properties={"dibs.gang.protect": "disabled"})
    cluster.start_dibs(queue_file(queue("default"), cheap))
    cluster.create(
        *gang("train", 2),
        *gang("willing", 1, annotations={KARPENTER: "false"}),
        *gang("service", 1, restartPolicy="Always"),
        *gang("cheap", 1, queue="cheap"),
        pod("single"),
    )
    cluster.wait_reason("train-1", "Unschedulable")
    cluster.annotate("train-1", {AUTOSCALER: "true"})
    cluster.create(pod("later"))
    cluster.wait_reason("later", "Unschedulable")

    cluster.add_node()

    expected = {"train-0": ("true", "false"), "train-1": ("true", "true"), "willing-0": ("false", "false")}
    expected |= dict.fromkeys(["service-0", "cheap-0", "single"], (None, None))
    cluster.wait_running(*expected)
    assert {name: protections(cluster.pod(name)) for name in expected} == expected


def test_the_nodes_that_a_gang_empties_are_marked_and_no_marker_outlasts_a_crash(cluster):
    def marked():
        markers = [found for found in cluster.items("Pod") if is_marker(found)]
        running = (found for found in markers if found["status"]["phase"] == "Running")
        return {node_of(found): protections(found) for found in running}

    nodes = cluster.add_nodes(2, taints=[taint("gpu", effect="NoExecute")])
    whole = {"cpu": 4, "memory": "1Gi", "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    # The one insists on requests, and the other would fill in some that do not fit.
    quota = {"kind": "ResourceQuota", "spec": {"hard": {"requests.cpu": "16", "limits.memory": "4Gi"}}}
    defaults = {"type": "Container", "default": {"cpu": "4", "memory": "1Gi"}}
    for rules in quota, {"kind": "LimitRange", "spec": {"limits": [defaults]}}:
        cluster.create({"apiVersion": "v1", "metadata": {"name": "rules"}} | rules)
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "rules")["status"].get("used"))
    queues = queue("owner", guaranteed={"cpu": 8}), queue("borrower")
    queues = queue_file(*queues, properties={"preemption.delay": "100ms"})
    dibs = cluster.start_dibs(queues)
    cluster.create(
        pod("quick", queue="borrower", **whole), pod("slow", queue="borrower", lingers=60, **whole)
    )
    cluster.wait_running("quick", "slow")

    cluster.create(*gang("train", 2, queue="owner", **whole))

    cluster.wait_for(lambda: marked() == dict.fromkeys(nodes, ("true", "false")))
    dibs.kill()
    cluster.delete("Pod", "slow", gracePeriodSeconds=0)
    cluster.start_dibs(queues)
    cluster.wait_running("train-0", "train-1")
    cluster.wait_for(lambda: set(map(name_of, cluster.items("Pod"))) == {"train-0", "train-1"})
