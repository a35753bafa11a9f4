"""What keeps autoscalers from removing the nodes of a gang. `make karpenter` tries it on a real one."""

from tests.integration.manifests import gang, pod, queue, queue_file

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
