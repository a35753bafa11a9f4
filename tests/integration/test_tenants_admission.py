"""What the webhook and its policy make of a tenant who has the role `edit`."""

import pytest

from tests.integration.manifests import job, pod, queue, queue_file
from tests.integration.tenants import RBAC, Person, deployment, move_in, owned, refusal, user_of
from tests.integration.workloads import kinds

REVISION = "deployment.kubernetes.io/revision"
OPERATOR = "system:serviceaccount:ray:operator"


@pytest.fixture
def sue(webhook, cluster):
    return move_in(cluster)


@pytest.mark.parametrize("state", ["up", "down"])
def test_a_pod_that_names_its_node_is_refused(cluster, sue, down, state):
    web = sue.create(deployment())
    if state == "down":
        down()
    mirror = pod("a", schedulerName=None, nodeName="n", annotations={"kubernetes.io/config.mirror": "1"})

    for item in (pod("a", nodeName="n"), mirror, job("a", 1, nodeName="n")):
        assert "use the nodeSelector" in refusal(sue.tries, item)
    assert "spec.nodeName" in refusal(sue.patch, web, {"spec": {"template": {"spec": {"nodeName": "n"}}}})
    assert not refusal(sue.tries, pod("a", nodeName="n", namespace="plain"))
    assert Person(cluster, "system:node:n").tries(mirror)["spec"]["schedulerName"] == "default-scheduler"

    sue.create(pod("bound"))
    cluster.bind("bound", "n")
    assert not refusal(sue.patch, pod("bound"), {"metadata": {"labels": {"any": "other"}}})


@pytest.mark.parametrize("version", ["apps/v1", "example.com/v1"])
def test_a_daemon_sets_pod_counts_against_its_queue(cluster, sue, version):
    cluster.add_nodes(1, cpu=8)
    cluster.start_dibs(queue_file(queue("default", max={"cpu": 1})))
    daemons = sue.create(deployment() | {"kind": "DaemonSet"})
    large = owned(pod("large", cpu=8, schedulerName=None), "DaemonSet", version)
    large["metadata"]["ownerReferences"][0] |= {"name": "web", "uid": daemons["metadata"]["uid"]}

    sue.create(large)

    cluster.wait_reason("large", "QuotaExceeded")


def test_an_owner_reference_does_not_hide_the_submitter(cluster, sue):
    for item in (pod("a"), job("a", 1)):
        assert user_of(sue.tries(owned(item, "Workflow", "argoproj.io/v1alpha1"))) == "sue"


@pytest.mark.parametrize("name", ["bob", "system:serviceaccount:ci:deployer"])
def test_a_colleague_can_undo_a_rollout_to_anothers_revision(cluster, sue, name):
    def revision():
        return cluster.get("Deployment", "web")["metadata"].get("annotations", {}).get(REVISION)

    web = sue.create(deployment())
    cluster.wait_for(lambda: revision() == "1")
    for number, image in (("2", "new"), ("3", "busybox")):
        containers = [web["spec"]["template"]["spec"]["containers"][0] | {"image": image}]
        Person(cluster, name).patch(web, {"spec": {"template": {"spec": {"containers": containers}}}})
        cluster.wait_for(lambda: revision() == number)  # noqa: B023

    cluster.kubectl(f"--as={name}", "--as-group=ml", "rollout", "undo", "deployment/web", "--to-revision=1")

    after = cluster.get("Deployment", "web")
    assert after["spec"]["template"]["spec"] == web["spec"]["template"]["spec"]
    assert user_of(after) == name


@pytest.fixture
def ray_jobs(sandbox, cluster, sue):
    kinds.install(sandbox, [kinds.crd(kinds.RAY_JOB)])
    rule = {"apiGroups": ["ray.io"], "resources": ["rayjobs"], "verbs": ["*"]}
    role = {"apiGroup": RBAC, "kind": "Role", "name": "ray"}
    common = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "ray"}}
    cluster.create(
        common | {"kind": "Role", "rules": [rule]},
        common | {"kind": "RoleBinding", "roleRef": role, "subjects": [{"kind": "Group", "name": "ml"}]},
    )
    yield
    kinds.uninstall(sandbox, [kinds.RAY_JOB])


def ray_job(**container):
    pods = {"spec": {"containers": [{"name": "ray", "image": "ray", **container}]}}
    groups = [{"template": pods | {"metadata": {"name": f"group-{n}"}}} for n in range(20)]
    spec = {"headGroupSpec": {"template": pods}, "workerGroupSpecs": groups}
    return kinds.RAY_JOB("train", {"rayClusterSpec": spec})


@pytest.mark.parametrize("state", ["up", "down"])
def test_an_operator_that_respells_a_template_does_not_become_its_user(cluster, sue, down, ray_jobs, state):
    def written_back(cpu):
        item = cluster.api.call("GET", kinds.RAY_JOB.path(cluster.namespace, "train"))
        ray = item["spec"]["rayClusterSpec"]
        for group in (ray["headGroupSpec"], *ray["workerGroupSpecs"]):
            amounts = {"requests": {"cpu": cpu, "memory": "1536Mi", "a.io/b": "0"}, "limits": {"cpu": "300m"}}
            (container,) = group["template"]["spec"]["containers"]
            container |= {"resources": amounts, "env": [{"name": "A"}], "securityContext": {}}
            container.pop("args", None)
        return item

    def head(item):
        return item["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]

    amounts = {"requests": {"cpu": 1, "memory": "1.5Gi", "a.io/b": 0}, "limits": {"cpu": "0.3"}}
    item = ray_job(resources=amounts, env=[{"name": "A", "value": ""}], args=[])
    cluster.wait_for(lambda: not refusal(sue.create, item))
    if state == "down":
        down()
    operator = Person(cluster, OPERATOR)

    assert user_of(head(operator.replace(written_back("1")))) == "sue"
    if state == "down":
        assert "when dibs-webhook is up" in refusal(operator.replace, written_back("2"))
    else:
        assert user_of(head(operator.replace(written_back("2")))) == OPERATOR
