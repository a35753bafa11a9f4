import pytest

from dibs.sandbox.api import ApiError
from tests.integration.faults.proxy import BIND
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names, start_workers
from tests.integration.history import node_of
from tests.integration.manifests import pod

ADMISSION = "admissionregistration.k8s.io/v1"


@pytest.fixture
def deny(cluster):
    """Denies binds of the named pod in this test's namespace, and returns a function that ends that."""

    def denied():
        path = cluster.api.path("Pod", "probe/binding?dryRun=All", cluster.namespace)
        try:
            cluster.api.call("POST", path, {"metadata": {"name": "probe"}, "target": {"name": "node-1"}})
        except ApiError as error:
            return "not on my watch" in str(error)

    def deny(name):
        rule = {
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods/binding"],
        }
        expression = f"request.namespace != '{cluster.namespace}' || !(request.name in ['probe', '{name}'])"
        policy = {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": expression, "message": "not on my watch"}],
        }
        binding = {"policyName": "deny", "validationActions": ["Deny"]}
        common = {"apiVersion": ADMISSION, "metadata": {"name": "deny"}}
        cluster.create(
            common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
            common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
        )
        cluster.wait_for(denied)
        return lambda: cluster.delete("ValidatingAdmissionPolicyBinding", "deny")

    return deny


def test_a_pod_whose_bind_is_denied_backs_off_says_so_and_blocks_no_one(cluster, proxy, start, deny):
    cluster.add_nodes(1)
    deny("unwanted")
    start()

    cluster.create(pod("unwanted", **WHOLE_NODE))
    cluster.wait_reason("unwanted", "BindRefused", "not on my watch")
    cluster.wait_for(lambda: proxy.count("unwanted/binding") >= 2)
    cluster.create(pod("next", **WHOLE_NODE))

    cluster.wait_running("next")
    assert proxy.count("unwanted/binding") <= 4


def test_a_denied_member_keeps_its_whole_gang_from_starting(cluster, start, deny, promises):
    promises.passed.add("first")
    cluster.add_nodes(3)
    allow = deny("first-1")
    start()

    cluster.create(*gang("first", 3), *gang("second", 2))

    cluster.wait_reason("first-1", "BindRefused", "not on my watch")
    cluster.wait_running(*names("second", 2))
    assert sorted(cluster.history.binds()) == names("second", 2)
    allow()
    cluster.finish(*names("second", 2))
    cluster.wait_running(*names("first", 3))


def test_where_nothing_can_deny_a_bind_a_gang_costs_one_call_a_member(cluster, proxy, start):
    cluster.add_nodes(3)
    start()

    cluster.create(*gang("train", 3))

    cluster.wait_running(*names("train", 3))
    assert (proxy.count(BIND), proxy.count("dryRun")) == (3, 0)


def test_a_broken_webhook_is_a_refusal_not_a_doubt(cluster, start):
    cluster.add_nodes(1)
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    webhook = {
        "name": "broken.example.com",
        "rules": [rule],
        "matchConditions": [{"name": "one", "expression": "request.name == 'unlucky'"}],
        "clientConfig": {"service": {"namespace": cluster.namespace, "name": "missing"}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    metadata = {"name": "broken"}
    cluster.create(
        {
            "apiVersion": ADMISSION,
            "kind": "ValidatingWebhookConfiguration",
            "metadata": metadata,
            "webhooks": [webhook],
        }
    )
    start()

    cluster.create(pod("unlucky", **WHOLE_NODE), pod("next", **WHOLE_NODE))

    cluster.wait_running("next")
    cluster.wait_reason("unlucky", "BindRefused", "failed calling webhook")


@pytest.mark.parametrize(("room_for", "placeholders"), [(3, 0), (4, 1)])
def test_placeholders_do_not_lock_members_out_of_a_tight_quota(
    cluster, start, room_for, placeholders, promises
):
    cluster.add_nodes(3)
    spec = {"hard": {"requests.memory": f"{room_for}Gi"}}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": spec})
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "tight")["status"].get("used"))
    start()

    cluster.create(driver("etl", 2))
    cluster.wait_running("etl-driver")
    cluster.add_namespace("elsewhere")
    cluster.create(pod("intruder", namespace="elsewhere", **WHOLE_NODE))

    cluster.wait_reason("intruder", "Unschedulable")
    assert len([found for found in cluster.placeholders() if node_of(found)]) <= placeholders
    start_workers(cluster, "etl", 2)
