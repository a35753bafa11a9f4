"""A Deployment that has shrunk leaves its GPUs scattered, and one of its pods moves for a large one."""

from tests.integration.manifests import pod, queue, queue_file, template
from tests.integration.test_plan import plan  # noqa: F401
from tests.integration.test_preemption import evicted

GPU = "nvidia.com/gpu"


def queues(consolidate):
    return queue_file(queue("team"), properties={"preemption.delay": "1s", "dibs.consolidate": consolidate})


def test_wait_plan_and_move_agree_on_the_pod_in_the_way(cluster, plan):  # noqa: F811
    nodes = cluster.add_nodes(2, resources={GPU: 4})
    dibs = cluster.start_dibs(queues("disabled"))
    pods = template(labels={"app": "web"}, restartPolicy="Always", queue="team", resources={GPU: 1})
    spec = {"replicas": 8, "selector": {"matchLabels": {"app": "web"}}, "template": pods}
    cluster.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
    replicas = cluster.wait_pods("web-", 8, "Running")
    first, second = ([name for name in replicas if cluster.node_of(name) == node] for node in nodes)
    for name in (first[0], *second[:3]):
        cluster.annotate(name, {"controller.kubernetes.io/pod-deletion-cost": "1"})
    cluster.patch("Deployment", "web", {"spec": {"replicas": 4}})
    cluster.wait_gone(*first[1:], second[3])

    cluster.create(pod("large", queue="team", resources={GPU: 4}))
    cluster.wait_reason("large", "Unschedulable", f"{first[0]} on {nodes[0]} is in the way")
    plan.allow()
    assert "Consolidated: Moved so that" in plan(queues("enabled")).stdout

    dibs.write_queues(queues("enabled"))
    cluster.wait_running("large")
    (new,) = set(cluster.wait_pods("web-", 4, "Running")) - set(replicas)
    assert (evicted(cluster), cluster.node_of(new)) == ([first[0]], nodes[1])
    assert "large fits" in cluster.wait_event(first[0], "Consolidated")["message"]
    assert dibs.metric("dibs_evictions_total", reason="Consolidated") == 1
    cluster.wait_for(lambda: "movedAt" in str(cluster.pod(new)["status"]["conditions"]))
