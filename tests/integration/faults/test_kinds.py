"""Kinds that come, go, fail or are forbidden while dibs runs."""

import pytest

from tests.integration.history import name_of, node_of
from tests.integration.manifests import job, pod
from tests.integration.workloads import kinds
from tests.integration.workloads.kinds import PLUGINS_GROUP

POD_GROUPS = r"^GET .*/podgroups\?"
JOBS = r"^GET /apis/batch/v1/jobs\?"
RBAC = "rbac.authorization.k8s.io"


def member(name, group):
    return pod(name, labels={"scheduling.x-k8s.io/pod-group": group})


def first_pod(cluster, prefix):
    return name_of(cluster.wait_for(lambda: cluster.pods(prefix))[0])


@pytest.fixture
def crd(sandbox):
    yield PLUGINS_GROUP
    kinds.uninstall(sandbox, [PLUGINS_GROUP])


def test_a_crd_is_installed_and_removed_and_costs_nothing_before_a_pod_names_it(cluster, start, proxy, crd):
    cluster.add_nodes(1)
    dibs = start()
    cluster.create(pod("plain"))
    cluster.wait_running("plain")
    assert proxy.count(r"/apis/(apps|batch|[^/]*(x-k8s|kubeflow|ray|volcano))") == 0

    cluster.create(member("before", "g"))
    assert "is not installed" in cluster.wait_event("before", "PodGroupIgnored")["message"]
    cluster.wait_running("before")

    kinds.install(cluster.sandbox, [kinds.crd(crd)])
    cluster.api.call("POST", crd.path(cluster.namespace), crd("pair", {"minMember": 2}))
    cluster.create(member("half", "pair"))
    cluster.wait_reason("half", "WaitingForMembers", "needs 2 pods")

    # As an API server does that has just started.
    refusal = proxy.answer(POD_GROUPS, 403, times=2)
    proxy.cut_watches(POD_GROUPS)
    cluster.wait_for(lambda: refusal.hits == 2 and proxy.watching(POD_GROUPS))
    assert cluster.history.ever(node_of) == ["plain", "before"]

    kinds.uninstall(cluster.sandbox, [crd])
    cluster.wait_event("half", "PodGroupIgnored")
    cluster.wait_running("half")
    assert dibs.get("/healthz").data.count(b": ok") == len(dibs.get("/healthz").data.splitlines())


def test_a_kind_that_may_not_be_watched_is_a_warning_until_it_may(cluster):
    def rule(verb):
        return {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": [verb]}

    def rbac(kind, **fields):
        return {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": {"name": "older"}, **fields}

    rules = [each for each in cluster.get("ClusterRole", "dibs")["rules"] if "batch" not in each["apiGroups"]]
    rules += cluster.get("Role", "dibs", "dibs")["rules"]
    account = {"kind": "ServiceAccount", "name": "older", "namespace": cluster.namespace}
    cluster.create(
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "older"}},
        rbac("ClusterRole", rules=[*rules, rule("list")]),
        rbac("ClusterRoleBinding", roleRef={"kind": "ClusterRole", "name": "older"}, subjects=[account]),
    )
    token = cluster.control_plane.service_account_token(cluster.namespace, "older")
    cluster.add_nodes(1)
    dibs = cluster.start_dibs(kubeconfig=cluster.control_plane.write_kubeconfig("kubeconfig-older", token))

    cluster.create(job("counted", 2, min_member=2))
    cluster.wait_pods("counted", 2, "Running")
    cluster.wait_for(lambda: "doing without" in dibs.log)
    cluster.create(job("whole", 2, min_member="all"))
    cluster.wait_reason(first_pod(cluster, "whole"), "WaitingForMembers", "jobs.batch may not be read")
    health = dibs.get("/healthz")
    assert (health.status, b"kinds: jobs.batch" in health.data) == (200, True)

    cluster.patch("ClusterRole", "older", {"rules": [*rules, rule("list"), rule("watch")]})
    cluster.create(job("later", 1, min_member="all"))
    cluster.wait_pods("whole", 2, "Running")
    assert (dibs.log.count("doing without"), b"kinds: ok" in dibs.get("/healthz").data) == (1, True)


def test_a_kind_that_cannot_be_listed_holds_up_only_the_gangs_that_need_it(cluster, start, proxy):
    cluster.add_nodes(1)
    fault = proxy.answer(JOBS, 500)
    cluster.create(job("whole", 2, min_member="all"), job("single", 1))
    waiting = first_pod(cluster, "whole")
    start()
    cluster.wait_pods("single", 1, "Running")
    cluster.wait_reason(waiting, "WaitingForMembers", "yet to see Job whole")

    fault.lift()
    cluster.wait_pods("whole", 2, "Running")
