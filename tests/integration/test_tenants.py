"""A tenant with the role `edit`, against a running dibs."""

import pytest

from dibs.sandbox.api import MERGE
from tests.integration.manifests import YK, container, group, job, pod, queue, queue_file
from tests.integration.observing.command import run
from tests.integration.tenants import Person, move_in, owned, refusal
from tests.integration.webhook import STAMP, stamp

TRUSTING = ["--trust-user-annotation"]


@pytest.fixture
def sue(webhook, cluster):
    return move_in(cluster)


@pytest.fixture
def order(cluster):
    def order(*arguments):
        done = run(*arguments, "-n", cluster.namespace, kubeconfig=cluster.control_plane.kubeconfig)
        assert done.exit_code == 0, done.output

    return order


def teams(acl):
    limits = [{"limit": "each", "users": ["*"], "maxresources": {"vcore": 2}}]
    text = queue_file(queue("ml", submitacl=acl, limits=limits))
    return text.replace("submitacl: '*'", "submitacl: nobody")


def users(dibs):
    found = dibs.get("/ws/v1/partition/default/usage/users").json()
    return {user["userName"]: user["queues"]["resourceUsage"]["vcore"] // 1000 for user in found}


def test_a_pod_that_copies_a_colleagues_id_is_checked_and_charged_as_its_own(cluster, sue):
    cluster.add_nodes(1, cpu=8)
    dibs = cluster.start_dibs(teams("sue"), args=TRUSTING)
    bob, copied = Person(cluster, "bob"), {"labels": {"applicationId": "train"}}
    driver = sue.create(pod("driver", cpu=1, queue="root.ml", **copied))
    cluster.wait_running("driver")

    def executor(name, cpu):
        item = owned(pod(name, cpu=cpu, **copied), "Pod", "v1")
        item["metadata"]["ownerReferences"][0] |= {"name": "driver", "uid": driver["metadata"]["uid"]}
        return item

    bob.create(pod("copy", cpu=2, **copied))
    bob.create(executor("false", 1))
    Person(cluster, f"system:serviceaccount:{cluster.namespace}:spark").create(executor("true", 1))

    cluster.wait_running("true")
    for name in ("copy", "false"):
        cluster.wait_reason(name, "QueueRejected", "root.ml is closed to its user bob")

    dibs.write_queues(teams("sue,bob"))
    cluster.wait_running("copy")
    cluster.wait_reason("false", "QuotaExceeded", "user bob")
    assert users(dibs) == {"sue": 2, "bob": 2}
    cluster.wait_for(lambda: "bob" in dibs.get("/ws/v1/dibs/usage?by=user").data.decode())


def test_a_persons_pod_cannot_pose_as_the_placeholder_of_a_colleagues_gang(cluster, sue):
    cluster.add_nodes(1, cpu=8)
    sue.create(job("train", 1, cpu=1, app="train", queue="root.ml", min_member=2))
    cluster.wait_pods("train", 1)
    marks = {"labels": {"placeholder": "true"}, "annotations": {YK + "task-group-name": "members"}}
    Person(cluster, "bob").create(pod("worker", cpu=1, app="train", **marks))

    cluster.start_dibs(teams("sue"), args=TRUSTING)

    cluster.wait_reason("worker", "QueueRejected", "closed to its user bob")


def test_relabelling_lifts_no_hold_whether_dibs_runs_or_not(cluster, sue, order):
    def relabel(name):
        sue.patch(pod(name), {"metadata": {"labels": {"applicationId": f"free-{name}"}}})

    for name in ("early", "late"):
        sue.create(pod(name, cpu=1, labels={"applicationId": "held"}))
    order("hold", "app/held")
    relabel("early")
    cluster.add_nodes(1, cpu=8)
    dibs = cluster.start_dibs()
    cluster.wait_reason("late", "Held")
    sue.create(pod("later", cpu=1, labels={"applicationId": "held"}))
    cluster.wait_reason("later", "Held")
    relabel("late")
    relabel("later")
    cluster.wait_for(lambda: "dibs/Checkpoint" in str(cluster.pod("later")["status"]))
    dibs.stop()
    cluster.start_dibs()
    sue.create(pod("unrelated", cpu=1))
    cluster.wait_running("unrelated")
    assert {cluster.reason(name) for name in ("early", "late", "later")} == {"Held"}

    order("release", "later")
    cluster.wait_running("early", "late", "later")


def test_a_later_pod_that_copies_a_boosted_id_stays_behind_older_work(cluster, sue, order):
    cluster.add_nodes(1, cpu=3)
    dibs = cluster.start_dibs()
    sue.create(pod("running", cpu=3))
    cluster.wait_running("running")
    sue.create(pod("older", cpu=2))
    sue.create(job("urgent", 1, cpu=1, app="urgent"))
    (urgent,) = cluster.wait_pods("urgent", 1)
    order("boost", "app/urgent")
    cluster.wait_reason(urgent, "Unschedulable", "Boosted")
    sue.create(pod("copy", cpu=2, app="urgent"))
    cluster.wait_for(lambda: cluster.reason("copy"))

    cluster.finish("running")

    cluster.wait_running(urgent, "older")
    assert not cluster.node_of("copy") and dibs.ready()


def test_a_false_daemon_sets_pod_is_preempted(cluster, sue):
    cluster.add_nodes(1, cpu=2)
    ours = queue("ours", guaranteed={"cpu": 2}, properties={"preemption.delay": "1s"})
    cluster.start_dibs(queue_file(queue("default"), ours))
    sue.create(owned(pod("false", cpu=2), "DaemonSet", "example.com/v1"))
    cluster.wait_running("false")

    sue.create(pod("owed", cpu=2, queue="root.ours"))

    cluster.wait_running("owed")


def test_kubernetes_removes_a_pod_that_names_a_real_daemon_set_which_does_not_exist(cluster, sue):
    sue.create(owned(pod("false"), "DaemonSet"))
    cluster.wait_gone("false")


def test_a_resize_past_a_quota_is_refused_or_else_warned_of(webhook, cluster, sue, down):
    def resize(cpu):
        patch = {"spec": {"containers": [container(cpu=cpu)]}}
        return refusal(cluster.patch, "Pod", "elastic/resize", patch)

    cluster.needs("1.33", "in-place resize")
    cluster.add_nodes(1, cpu=16)
    dibs = cluster.start_dibs(queue_file(queue("default", max={"cpu": 4})), args=["--auth=key"])
    down()
    webhook.start(webhook.arguments, dibs)
    sue.create(pod("elastic", cpu=1))
    cluster.wait_running("elastic")
    # The API server lets a pod be resized only once its kubelet reports resources.
    status = cluster.pod("elastic")["status"]["containerStatuses"][0] | {
        "resources": {"requests": {"cpu": "1"}}
    }
    cluster.patch("Pod", "elastic/status", {"status": {"containerStatuses": [status]}})

    assert "would take queue root.default past its maximum, by cpu 8" in resize(12)
    assert not resize(4)
    assert not cluster.events("elastic", "ResizedPastQuota")

    down()
    assert not resize(12)
    assert "by cpu 8" in cluster.wait_event("elastic", "ResizedPastQuota")["message"]
    cluster.wait_for(lambda: '"oversized":true' in str(cluster.pod("elastic")["status"]))


def test_a_task_group_cannot_put_a_user_on_its_placeholders(cluster, sue):
    cluster.add_nodes(1, cpu=8)
    cluster.start_dibs(args=TRUSTING)
    workers = group("workers", 2, cpu=1, annotations={STAMP: stamp("boss")})

    sue.create(pod("first", cpu=1, group="workers", groups=[workers]))

    cluster.wait_running("first")
    (placeholder,) = cluster.wait_placeholders(1)
    assert STAMP not in placeholder["metadata"]["annotations"]


def test_a_tenant_can_write_no_status_no_binding_and_no_namespace(cluster, sue):
    checkpoint = {"type": "dibs/Checkpoint", "status": "True", "message": '{"version":1,"queue":"root.ml"}'}
    status = {"status": {"conditions": [checkpoint], "nominatedNodeName": "n"}}
    assert status["status"].keys().isdisjoint(sue.create(pod("a") | status)["status"])

    home = f"/api/v1/namespaces/{cluster.namespace}"
    binding = {"metadata": {"name": "a"}, "target": {"name": "n"}}
    assert "forbidden" in refusal(sue.call, "PATCH", f"{home}/pods/a/status", status, MERGE)
    assert "forbidden" in refusal(sue.call, "POST", f"{home}/pods/a/binding", binding)
    assert "forbidden" in refusal(sue.call, "PATCH", home, {"metadata": {"labels": None}}, MERGE)
