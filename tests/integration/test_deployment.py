"""The installed chart, beyond what every other test shows by running with its rights."""

import re
import subprocess

import urllib3

from tests.integration.chart import CHART, NAMESPACE, needs_promtool
from tests.integration.manifests import pod, queue, queue_file

DIBS = f"system:serviceaccount:{NAMESPACE}:dibs"


def allowed(cluster, user, verb, resource, **attributes):
    resource, _, subresource = resource.partition("/")
    attributes |= {"verb": verb, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    return cluster.api.call("POST", cluster.api.path("SubjectAccessReview"), review)["status"]["allowed"]


def test_the_pod_passes_the_restricted_level(cluster):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": level}})

    created = cluster.create(pod("dibs") | {"spec": cluster.release.pod_spec})

    assert created["spec"]["schedulerName"] == "default-scheduler"


def test_the_service_account_has_no_rights_beyond_its_job(cluster):
    assert allowed(cluster, DIBS, "create", "pods/binding")
    for verb, resource, attributes in [
        ("get", "secrets", {}),
        ("create", "secrets", {"namespace": NAMESPACE}),
        ("patch", "secrets", {"namespace": NAMESPACE, "name": "dibs-webhook-tls"}),
        ("update", "configmaps", {"namespace": NAMESPACE, "name": "dibs"}),
        ("create", "configmaps", {"namespace": cluster.namespace}),
        ("patch", "jobs", {"group": "batch"}),
        ("create", "resourceslices", {"group": "resource.k8s.io"}),
        ("update", "pods", {}),
        ("create", "pods/exec", {}),
        ("patch", "nodes", {}),
        ("delete", "persistentvolumes", {}),
        ("update", "leases", {"group": "coordination.k8s.io", "namespace": NAMESPACE, "name": "other"}),
    ]:
        assert not allowed(cluster, DIBS, verb, resource, **attributes), (verb, resource)


def test_the_lease_binds_and_creates_each_queue_at_their_own_priority_level(cluster):
    levels = {
        item["metadata"]["uid"]: item["metadata"]["name"]
        for item in cluster.items("PriorityLevelConfiguration")
    }
    pool = urllib3.PoolManager(ca_certs=str(cluster.control_plane.certificate))

    def level(method, kind, name, namespace):
        url = cluster.control_plane.server + cluster.api.path(kind, name, namespace)
        # The body is no such object, so nothing changes.
        reply = pool.request(
            method, url, json={}, headers={"Authorization": f"Bearer {cluster.release.token}"}
        )
        return levels[reply.headers["X-Kubernetes-PF-PriorityLevel-UID"]]

    cluster.wait_for(lambda: level("PUT", "Lease", "dibs", NAMESPACE) == "leader-election")
    cluster.wait_for(lambda: level("POST", "Pod", "a/binding", cluster.namespace) == "workload-high")
    assert (
        level("GET", "Lease", "dibs", NAMESPACE) == level("POST", "Lease", "", NAMESPACE) == "leader-election"
    )
    assert level("POST", "Pod", "", cluster.namespace) == "workload-low"


def test_a_viewer_may_read_through_the_proxy_and_no_more(cluster):
    cluster.create(
        {
            "kind": "RoleBinding",
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "metadata": {"name": "viewers", "namespace": NAMESPACE},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "dibs-viewer"},
            "subjects": [{"kind": "User", "name": "viewer"}],
        }
    )

    def may(verb, service):
        return allowed(cluster, "viewer", verb, "services/proxy", namespace=NAMESPACE, name=service)

    cluster.wait_for(lambda: may("get", "dibs:http"))
    assert not may("create", "dibs:http")
    assert not may("get", "other:http")
    secrets = ("dibs-login", "dibs-webhook-tls")
    read = [allowed(cluster, "viewer", "get", "secrets", namespace=NAMESPACE, name=name) for name in secrets]
    assert read == [True, False]


def test_the_docs_list_every_metric_and_alerts_use_no_other(cluster):
    cluster.add_nodes(1)
    dibs = cluster.start_dibs(queues=queue_file(queue("default")))
    text = dibs.get("/metrics").data.decode()
    exported = set(re.findall(r"^# TYPE (dibs_\w+)", text, re.MULTILINE))

    def named_in(path):
        return set(re.findall(r"\bdibs_\w+?(?=_bucket\b|\b)", path.read_text()))

    assert named_in(CHART.parents[1] / "docs" / "reference" / "metrics.md") == exported
    assert named_in(CHART / "alerts.yaml") < exported


@needs_promtool
def test_promtool_finds_no_fault_with_the_metrics(cluster):
    text = cluster.start_dibs().get("/metrics").data.decode()
    lint = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
    assert lint.returncode == 0, lint.stderr
