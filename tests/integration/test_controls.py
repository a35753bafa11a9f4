"""`dibs hold`, `boost` and `release`, with the rights that the chart gives an operator."""

import asyncio
import json

import pytest
import yaml

from dibs.control.orders import Order, _carry_out
from dibs_core.controls import Action
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from tests.integration.chart import NAMESPACE
from tests.integration.manifests import job, pod
from tests.integration.observing.command import error, output, row, run

RBAC = "rbac.authorization.k8s.io"
NAME = "dibs-controls"


def account(cluster, name, *roles):
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    for kind in roles:
        cluster.create(
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": f"{kind}Binding",
                "metadata": {"name": name} | ({"namespace": NAMESPACE} if kind == "Role" else {}),
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": "dibs-operator"},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}],
            }
        )
    token = cluster.control_plane.service_account_token(cluster.namespace, name)
    return cluster.control_plane.write_kubeconfig(f"kubeconfig-{name}", token, None)


@pytest.fixture
def operator(cluster):
    def order(*arguments, **options):
        return run(*arguments, "-n", cluster.namespace, kubeconfig=order.kubeconfig, **options)

    order.kubeconfig = account(cluster, "operator", "ClusterRole", "Role")
    cluster.wait_for(lambda: "no pod none waits" in error(order("hold", "none")))
    return order


def entries(cluster):
    data = cluster.get("ConfigMap", NAME, NAMESPACE)["data"]
    return sorted(json.loads(text)["name"].partition("~")[0] for key, text in data.items() if key != "format")


def failing(dibs):
    return dibs.get("/ws/v1/dibs/alerts").json()["failing"]


def test_controls_outlast_a_failover_show_everywhere_and_go_with_their_application(cluster, operator):
    cluster.add_node(cpu="1")
    cluster.create(job("train", 1, cpu="1"), pod("old", cpu="1"), pod("urgent", cpu="1", app="fix"))
    (held,) = cluster.wait_pods("train", 1)
    assert operator("hold", "job/train", "--reason", "bad <data>").stdout.startswith("Held application")
    assert operator("boost", "app/fix").exit_code == 0
    leader = cluster.start_dibs()
    cluster.wait_running("urgent")
    cluster.wait_reason(held, "Held", "UTC: bad <data>.")
    assert row(output(leader, "apps"), "train")[-1].endswith("UTC: bad <data>.")
    assert "dibs release" in output(leader, "why", "job/train", "-n", cluster.namespace)
    assert "UTC: bad &lt;data&gt;." in leader.get("/").data.decode()

    standby = cluster.start_dibs()
    assert (
        operator("hold", "queue/root", server=standby.url).stdout == "Held queue root. What runs goes on.\n"
    )
    assert "no queue root.none" in error(operator("hold", "queue/none", server=standby.url))
    cluster.wait_reason("old", "Held", "with queue root")
    leader.stop()
    cluster.delete("Pod", "urgent", gracePeriodSeconds=0)
    cluster.create(pod("again", cpu="1", app="fix"))
    cluster.wait_reason("again", "Held")
    assert not any(map(cluster.node_of, (held, "old")))
    assert operator("release", "queue/root").exit_code == 0
    cluster.wait_running("old")
    cluster.wait_for(lambda: entries(cluster) == ["train"])

    (key,) = cluster.get("ConfigMap", NAME, NAMESPACE)["data"].keys() - {"format"}
    good = cluster.get("ConfigMap", NAME, NAMESPACE)["data"]
    for damage, said in (({key: "{"}, f"damaged at {key}"), ({"format": "2"}, "format '2'")):
        cluster.patch("ConfigMap", NAME, {"data": damage}, NAMESPACE)
        cluster.wait_for(lambda said=said: said in failing(standby).get("controls", ""))
        assert row(output(standby, "apps"), "train")[-1].startswith("Held since")
    assert "format '2'" in error(operator("hold", "old"))
    cluster.patch("ConfigMap", NAME, {"data": good}, NAMESPACE)
    cluster.finish("old")
    cluster.finish("again")
    assert operator("release", held).exit_code == 0
    cluster.wait_running(held)
    assert not failing(standby)


def test_a_hold_outlasts_the_pause_of_a_job_whose_pod_was_deleted(cluster, operator):
    cluster.add_node()
    cluster.start_dibs()
    cluster.create(job("train", 1))
    (first,) = cluster.wait_pods("train", 1, "Running")
    assert operator("hold", "job/train").exit_code == 0
    cluster.delete("Pod", first)
    cluster.wait_gone(first)
    (second,) = cluster.wait_pods("train", 1)
    cluster.wait_reason(second, "Held")
    cluster.delete("Job", "train", propagationPolicy="Background")
    cluster.wait_for(lambda: entries(cluster) == [])


def test_operators_at_once_lose_no_write_and_a_tenant_can_write_none(cluster, operator):
    names = [f"p{number}" for number in range(6)]
    cluster.create(*map(pod, names), pod("stock", schedulerName="default-scheduler"))

    async def together():
        orders = (Order(Action.HOLD, "pod", name, cluster.namespace, "", NAMESPACE) for name in names)
        async with Client(await Credentials.load(operator.kubeconfig)) as api:
            await asyncio.gather(*(_carry_out(api, order) for order in orders))

    asyncio.run(together())
    tenant = account(cluster, "tenant", "ClusterRole")
    assert "Role dibs-operator" in error(run("boost", "p0", "-n", cluster.namespace, kubeconfig=tenant))
    assert "not for dibs" in error(operator("hold", "stock"))
    assert "no pod of job none" in error(operator("boost", "job/none"))
    assert "no hold or boost" in error(operator("release", "app/none"))
    assert entries(cluster) == names
    cluster.create(job("p9", 1))
    cluster.wait_pods("p9", 1)
    assert operator("hold", "job/p9").exit_code == 0
    assert "did you mean app/p9?" in error(operator("release", "statefulset/p9"))


def test_an_administrator_who_impersonates_has_the_rights_of_that_user(cluster, operator, tmp_path):
    def hold_as(user):
        document = yaml.safe_load(cluster.control_plane.kubeconfig.read_text())
        impersonated = {"as": user, "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["1", "2"]}}
        document["users"][0]["user"] |= impersonated
        (tmp_path / "config").write_text(yaml.safe_dump(document))
        return run("hold", "mine", "-n", cluster.namespace, kubeconfig=tmp_path / "config")

    cluster.create(pod("mine"))
    assert 'User "nobody" cannot' in error(hold_as("nobody"))
    assert hold_as(f"system:serviceaccount:{cluster.namespace}:operator").exit_code == 0


def test_under_the_last_releases_rights_dibs_warns_and_schedules(cluster):
    rules = cluster.get("Role", "dibs", NAMESPACE)["rules"]
    cluster.patch("Role", "dibs", {"rules": [r for r in rules if NAME not in str(r)]}, NAMESPACE)
    try:
        cluster.add_node()
        dibs = cluster.start_dibs()
        cluster.create(pod("a"))
        cluster.wait_running("a")
        assert "upgrade the chart" in failing(dibs)["controls"]
        assert dibs.get("/healthz").status == 200
    finally:
        cluster.patch("Role", "dibs", {"rules": rules}, NAMESPACE)
