"""Jobs, StatefulSets and Deployments, under Kubernetes' own controllers."""

import pytest

from tests.integration.manifests import container, gang, job, pod
from tests.integration.workloads.cluster import PLACE
from tests.integration.workloads.owners import replicated


def roll_out(cluster, kind, name, replicas, annotations=None, **changes):
    """Changes the template, and waits until only new pods exist and all are ready."""
    pod_spec = {"containers": [container(memory=PLACE, **changes)]}
    template = {"metadata": {"annotations": annotations or {}}, "spec": pod_spec}
    generation = cluster.patch(kind, name, {"spec": {"template": template}})["metadata"]["generation"]

    def done():
        status = cluster.get(kind, name)["status"]
        counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        return status["observedGeneration"] == generation and counts == {replicas}

    cluster.wait_for(done, f"the rollout of {name}")
    cluster.wait_placeholders(0)


@pytest.mark.parametrize(
    ("members", "policy"), [(3, "OrderedReady"), (3, "Parallel"), ("all", "OrderedReady")]
)
def test_a_stateful_set_rolls_out_a_new_size(cluster, members, policy):
    spec = {"podManagementPolicy": policy}
    cluster.create(replicated("StatefulSet", "db", 3, spec=spec, cpu=1, min_member=members))
    cluster.admit_only_whole("db", 3)
    cluster.wait_pods("db", 3, "Running")
    roll_out(cluster, "StatefulSet", "db", 3, cpu=2)
    cluster.wait_for(lambda: cluster.dibs.metric("dibs_nodes_allocated", resource="cpu") == 6)


@pytest.mark.parametrize(("before", "after"), [(None, "all"), (None, "3"), ("all", None)])
def test_a_running_stateful_set_gains_or_loses_its_gang_with_no_spare_place(cluster, before, after):
    cluster.add_places(3)
    cluster.create(replicated("StatefulSet", "db", 3, min_member=before))
    cluster.wait_pods("db", 3, "Running")
    roll_out(cluster, "StatefulSet", "db", 3, {"dibs/min-member": after})


@pytest.mark.parametrize("members", [2, "all"])
def test_a_deployment_rolls_out_a_new_image_on_one_spare_place(cluster, members):
    cluster.create(replicated("Deployment", "web", 2, min_member=members))
    cluster.admit_only_whole("web", 2)
    cluster.wait_pods("web", 2, "Running")
    cluster.add_places(1)
    roll_out(cluster, "Deployment", "web", 2, image="busybox:new")
    cluster.wait_applications(2)


def test_a_deployment_that_is_scaled_down_keeps_no_slot(cluster):
    cluster.add_places(3)
    cluster.create(replicated("Deployment", "web", 3, min_member="all"))
    cluster.wait_pods("web", 3, "Running")
    cluster.create(pod("next", memory=PLACE))
    cluster.patch("Deployment", "web", {"spec": {"replicas": 2}})
    cluster.wait_running("next")


def test_all_of_a_job_is_what_it_runs_at_once(cluster):
    manifest = job("sweep", 2, memory=PLACE, min_member="all")
    manifest["spec"]["completions"] = 3
    cluster.create(manifest)
    cluster.admit_only_whole("sweep", 2)
    cluster.finish(*cluster.wait_pods("sweep", 2, "Running"))
    cluster.wait_pods("sweep", 1, "Running")
    cluster.create(pod("next", memory=PLACE))
    cluster.wait_running("next")


@pytest.mark.parametrize("app", [None, "given"])
def test_the_last_index_of_a_job_retries_after_the_other_has_failed_for_good(cluster, app):
    cluster.add_places(2)
    manifest = job("train", 2, memory=PLACE, min_member=2, app=app)
    fails_index = {"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [1]}}
    ignored = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    manifest["spec"] |= {
        "completionMode": "Indexed",
        "backoffLimitPerIndex": 3,
        "podFailurePolicy": {"rules": [ignored, fails_index]},
    }
    cluster.create(manifest)
    first, second = sorted(cluster.wait_pods("train", 2, "Running"))
    cluster.finish(first, exit_code=1)
    cluster.wait_for(lambda: cluster.get("Job", "train")["status"].get("failedIndexes") == "0")
    old, disrupted = cluster.pod(second), {"type": "DisruptionTarget", "status": "True"}
    cluster.patch("Node", cluster.node_of(first), {"spec": {"unschedulable": True}})
    cluster.patch("Pod", f"{second}/status", {"status": {"conditions": [disrupted]}})
    cluster.delete("Pod", second)
    cluster.wait_renewed("train-1", 1, [old])


def test_autoscalers_are_shown_all_that_an_ordered_stateful_set_has_added(cluster):
    cluster.add_places(2)
    cluster.create(replicated("StatefulSet", "db", 1, min_member="all"))
    cluster.wait_pods("db", 1, "Running")
    cluster.patch("StatefulSet", "db", {"spec": {"replicas": 4}})
    for placeholder in cluster.wait_for(lambda: len(found := cluster.placeholders()) == 2 and found):
        cluster.wait_reason(placeholder["metadata"]["name"], "Unschedulable")
    cluster.add_places(2)
    cluster.wait_pods("db", 4, "Running")
    cluster.wait_placeholders(0)


def bounded_job(name, seconds):
    manifest = job(name, 1, memory=PLACE)
    manifest["spec"]["activeDeadlineSeconds"] = seconds
    return manifest


def test_a_jobs_deadline_bounds_its_pods(cluster):
    cluster.add_places(2)
    cluster.create(bounded_job("running", 600))
    cluster.wait_pods("running", 1, "Running")
    cluster.create(*gang("large", 2, memory=PLACE))
    assert 500 < cluster.wait_promise("large-0") < 700

    cluster.create(bounded_job("long", 900))
    cluster.wait_saying("long", "earmarked")
    cluster.create(bounded_job("short", 300))
    cluster.wait_pods("short", 1, "Running")


def test_a_wait_that_will_outlast_the_jobs_deadline_says_so(cluster):
    cluster.add_places(1)
    cluster.create(bounded_job("running", 600))
    cluster.wait_pods("running", 1, "Running")
    cluster.create(bounded_job("doomed", 120))
    cluster.wait_saying("doomed", "activeDeadlineSeconds")


def test_kueues_queue_label_on_a_job_names_the_queue_of_its_pods(cluster):
    cluster.add_places(1)
    manifest = job("sweep", 1, memory=PLACE)
    manifest["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "other"}
    cluster.create(manifest)
    (name,) = cluster.wait_pods("sweep", 1, "Running")
    assert cluster.pod(name)["metadata"]["annotations"]["dibs/queue"] == "root.other"
