import pytest

from dibs.sandbox.api import MERGE
from tests.integration.faults.proxy import DELETE
from tests.integration.faults.workloads import WHOLE_NODE, driver, start_workers, uids, workers
from tests.integration.history import name_of, node_of
from tests.integration.manifests import pod


@pytest.fixture
def placeholder(cluster, start):
    """The one placeholder of a running gang on a full cluster, for whose room another pod waits."""
    cluster.add_nodes(2)
    start()
    cluster.create(driver("etl", 1))
    cluster.wait_running("etl-driver")
    cluster.create(pod("intruder", **WHOLE_NODE))
    (found,) = cluster.wait_placeholders(1)
    cluster.wait_running(name_of(found))
    yield found
    assert "intruder" not in cluster.history.binds()


def delete(cluster, name):
    cluster.delete("Pod", name)


def evict(cluster, name):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    cluster.api.call("POST", cluster.api.path("Pod", f"{name}/eviction", cluster.namespace), eviction)


def fail(cluster, name):
    """As the kubelet does under node pressure."""
    cluster.patch("Pod", f"{name}/status", {"status": {"phase": "Failed", "reason": "Evicted"}})


def set_finalizers(cluster, name, finalizers):
    path = cluster.api.path("Pod", name, cluster.namespace)
    cluster.api.call("PATCH", path, {"metadata": {"finalizers": finalizers}}, MERGE)


@pytest.mark.parametrize("fault", [delete, evict, fail])
def test_a_placeholder_that_is_lost_is_made_again(cluster, placeholder, fault):
    fault(cluster, name_of(placeholder))

    cluster.wait_for(lambda: uids(filter(node_of, cluster.placeholders())) - uids([placeholder]))
    start_workers(cluster, "etl", 1)


@pytest.mark.parametrize(
    "marks",
    [
        {"labels": {"added": "by-a-webhook"}},
        {"annotations": {"dibs/slot": "7"}},
        {"annotations": {"yunikorn.apache.org/task-group-name": None}},
        {"labels": {"dibs/placeholder": None}},
    ],
    ids=["a new label", "another slot", "no group", "no label"],
)
def test_a_mutated_placeholder_still_makes_way_for_its_member(cluster, placeholder, marks):
    cluster.annotate(name_of(placeholder), **marks)

    start_workers(cluster, "etl", 1)

    cluster.wait_gone(name_of(placeholder))


def test_a_swap_waits_for_a_placeholder_held_by_a_finalizer(cluster, placeholder):
    set_finalizers(cluster, name_of(placeholder), ["example.com/hold"])

    cluster.create(*workers("etl", 1))
    cluster.wait_for(lambda: cluster.reason("etl-0") or cluster.node_of("etl-0"))
    set_finalizers(cluster, name_of(placeholder), None)

    cluster.wait_running("etl-0")
    assert cluster.history.when_freed(name_of(placeholder)) < cluster.history.when_bound("etl-0")


def test_a_deleted_placeholder_is_made_again_once_its_finalizer_lets_go(cluster, placeholder):
    set_finalizers(cluster, name_of(placeholder), ["example.com/hold"])
    delete(cluster, name_of(placeholder))
    cluster.wait_phase("Failed", name_of(placeholder))

    set_finalizers(cluster, name_of(placeholder), None)

    cluster.wait_for(lambda: uids(filter(node_of, cluster.placeholders())) - uids([placeholder]))
    start_workers(cluster, "etl", 1)


def test_a_placeholder_that_grows_at_creation_is_charged_as_it_is(cluster, start):
    cluster.add_nodes(3, cpu=1)
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}, "default": {"cpu": "1"}}]}
    cluster.create(driver("etl", 1))
    cluster.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cpu"}, "spec": limits})
    dibs = start()

    cluster.wait_running("etl-driver")

    assert dibs.metric("dibs_nodes_allocated", resource="cpu") == 1


def test_a_pod_that_has_a_placeholders_name_is_left_alone(cluster, start):
    cluster.add_nodes(2)
    start()
    cluster.create(driver("etl", 1))
    name = name_of(cluster.wait_placeholders(1)[0])
    cluster.finish("etl-driver")
    cluster.wait_gone(name)
    cluster.delete("Pod", "etl-driver")

    squatter = cluster.create(pod(name, schedulerName="other"))
    cluster.create(driver("etl", 1))

    cluster.wait_reason("etl-driver", "PlaceholderRefused", f"a pod named {name} exists")
    assert uids([cluster.pod(name)]) == uids([squatter])
    cluster.delete("Pod", name)
    cluster.wait_running("etl-driver")


def test_a_slow_deletion_does_not_cost_the_next_gang_of_that_id_its_placeholder(cluster, proxy, start):
    cluster.add_nodes(4)
    start()
    cluster.create(driver("etl", 1))
    (old,) = cluster.wait_placeholders(1)
    deleting = proxy.hang(DELETE)
    cluster.finish("etl-driver")
    cluster.wait_for(lambda: deleting.hits)
    again = driver("etl", 1)
    again["metadata"]["name"] = "etl-again"

    cluster.create(again, pod("bystander"))
    cluster.wait_running("bystander")
    deleting.lift()

    cluster.wait_running("etl-again")
    cluster.wait_for(lambda: uids(filter(node_of, cluster.placeholders())) - uids([old]))


def test_placeholders_pass_the_restricted_level_and_keep_autoscalers_off_their_node(cluster, start):
    cluster.add_nodes(2)
    member = driver("Etl_2.0" + "x" * 56, 1)
    member["metadata"]["name"] = "member"
    cluster.create(member)
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": level}})
    start()

    cluster.wait_running("member")

    (found,) = cluster.placeholders()
    assert len(name_of(found)) <= 63
    assert found["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
    assert found["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
