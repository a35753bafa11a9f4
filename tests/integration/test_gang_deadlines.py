"""A write that must come before the binds stops the whole gang, or none of it."""

from itertools import count

from dibs.sandbox.api import ApiError
from tests.integration.history import name_of
from tests.integration.manifests import gang, pod, queue, queue_file

CAPPED = queue_file(queue("default"), properties={"dibs.runtime.max": "1h"})


def terminating_quota(cluster, pods):
    spec = {"hard": {"pods": str(pods)}, "scopes": ["Terminating"]}
    cluster.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "batch"}, "spec": spec})
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "batch")["status"].get("used"))


def deny_updates(cluster, name):
    def denied():
        try:
            cluster.annotate(name, {"probe": str(next(probes))})
        except ApiError as error:
            return "frozen" in str(error)

    probes = count()
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
    policy = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": f"request.name != '{name}'", "message": "frozen"}],
    }
    binding = {"policyName": "freeze", "validationActions": ["Deny"]}
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "freeze"}}
    cluster.create(
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    cluster.wait_for(denied)


def with_deadline(cluster):
    return sorted(name_of(p) for p in cluster.pods() if p["spec"].get("activeDeadlineSeconds") == 3600)


def members(app):
    return [f"{app}-{index}" for index in range(4)]


def test_a_gang_whose_deadlines_would_exceed_a_quota_takes_nothing_until_that_is_raised(cluster):
    cluster.add_nodes(1)
    terminating_quota(cluster, 2)
    cluster.start_dibs(CAPPED)

    cluster.create(*gang("train", 4, cpu=1))

    for name in members("train"):
        assert "dibs.runtime.max" in cluster.wait_reason(name, "QuotaExceeded", "ResourceQuota batch: pods")
    assert (cluster.history.binds(), with_deadline(cluster)) == ([], [])

    cluster.create(pod("single", cpu=4))
    cluster.finish("single")
    cluster.patch("ResourceQuota", "batch", {"spec": {"hard": {"pods": "4"}}})
    cluster.wait_running(*members("train"))
    assert with_deadline(cluster) == ["single", *members("train")]
    cluster.wait_event("train-0", "Scheduled")
    assert len(cluster.events("train-0", "DeadlineSet")) == 1


def test_two_gangs_do_not_split_a_quota_that_has_room_for_one(cluster):
    cluster.add_nodes(2)
    terminating_quota(cluster, 6)
    cluster.create(*gang("first", 4, cpu=1), *gang("second", 4, cpu=1))

    cluster.start_dibs(CAPPED)

    cluster.wait_running(*members("first"))
    cluster.wait_reason("second-0", "QuotaExceeded", "ResourceQuota batch: pods")
    assert with_deadline(cluster) == members("first")
    cluster.finish(*members("first"))
    cluster.wait_running(*members("second"))


def test_a_deadline_that_is_refused_for_one_member_keeps_all_from_running(cluster):
    cluster.add_nodes(1)
    cluster.create(*gang("train", 4, cpu=1))
    deny_updates(cluster, "train-3")

    cluster.start_dibs(CAPPED)

    assert "pod train-3 cannot run" in cluster.wait_reason("train-0", "BindRefused", "dibs.runtime.max")
    assert cluster.history.binds() == []

    cluster.delete("ValidatingAdmissionPolicyBinding", "freeze")
    cluster.wait_running(*members("train"))
