"""What ResourceQuotas leave, and what a missing member and its placeholder would take of it."""

import pytest

from dibs_core.facts import NamespaceQuotaChanged
from dibs_core.resources import Resources
from tests.integration.manifests import container, group, pod
from tests.shim.world import HOST, PREFERRED, REQUIRED, World, api_object

GPU = "nvidia.com/gpu"


@pytest.fixture
def world():
    return World()


def quota(name, hard, used=None, **spec):
    return api_object("ResourceQuota", name, spec=spec, status={"hard": hard, "used": used or {}})


def selecting(scope, operator="Exists", *values):
    return {
        "scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}
    }


def costs(world, like, size=None, owner=None):
    """The member's and the placeholder's, under a quota with one key."""
    size = Resources({**size, "pods": 1}) if size else like.shape.size
    return tuple(sum(cost.values()) for cost in world.rules.quota_costs(size, like, owner or like))


def limited(request, limit, name="main", **fields):
    resources = {"requests": {"cpu": request}, "limits": {"cpu": limit}}
    return container(name, **fields) | {"resources": resources}


def test_each_key_of_each_quota_is_an_allowance_of_its_own(world):
    world.put(quota("a", {"requests.cpu": "4", "limits.cpu": "8", "secrets": "1"}, {"limits.cpu": "7500m"}))
    left = {"a: requests.cpu": 4000, "a: limits.cpu": 500}
    overdrawn = quota("b", {"cpu": "3"}, {"cpu": "5"})
    assert world.put(overdrawn) == [NamespaceQuotaChanged("ml", left | {"b: cpu": 0})]
    assert world.put(overdrawn) == []
    assert world.rules.quota_costs(Resources({"cpu": 7}), *[world.pod()] * 2)[0] == dict.fromkeys(
        [*left, "b: cpu"], 7
    )
    assert world.rules.quota_costs(Resources({"cpu": 7}), *[world.pod(namespace="other")] * 2) == ({}, {})

    rescoped = overdrawn | {"spec": selecting("PriorityClass")}
    assert world.put(rescoped) == [NamespaceQuotaChanged("ml", left | {"b: cpu": 0})]
    assert world.remove(rescoped) == [NamespaceQuotaChanged("ml", left)]


@pytest.mark.parametrize(
    ("key", "taken"),
    [
        ("pods", (1, 1)),
        ("count/pods", (1, 1)),
        ("cpu", (1000, 1000)),
        ("requests.memory", (2, 2)),
        ("requests.ephemeral-storage", (3, 3)),
        ("hugepages-2Mi", (4, 4)),
        ("requests.hugepages-2Mi", (4, 4)),
        (f"requests.{GPU}", (5, 5)),
        ("limits.cpu", (4000, 1000)),
        ("limits.memory", (7, 2)),
        ("limits.ephemeral-storage", (0, 3)),
        *(
            (key, (0, 0))
            for key in (GPU, f"limits.{GPU}", "limits.hugepages-2Mi", "requests.storage", "count/jobs.batch")
        ),
    ],
)
def test_what_a_key_counts(world, key, taken):
    world.put(quota("q", {key: "100"}))
    main = container(cpu=1, memory=2, resources={"ephemeral-storage": 3, "hugepages-2Mi": 4, GPU: 5})
    main["resources"]["limits"] |= {"cpu": "4", "memory": "7"}
    assert costs(world, world.pod(min_member=2, containers=[main])) == taken


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [limited(1, 4), limited("100m", 1, "proxy")]}, 5000),
        ({"containers": [limited(1, 4)], "initContainers": [limited(1, 6)]}, 6000),
        ({"containers": [limited(1, 4)], "initContainers": [limited(1, 2, restartPolicy="Always")]}, 6000),
        ({"containers": [limited(1, 2)], "resources": {"limits": {"cpu": 3}}}, 3000),
        ({"containers": [limited(1, 4)], "overhead": {"cpu": "250m"}}, 4250),
        ({"overhead": {"cpu": "250m"}}, 0),
        ({"containers": [limited(0, 4)]}, 4000),
    ],
)
def test_a_member_counts_at_the_limits_of_the_whole_pod(world, spec, millicores):
    world.put(quota("q", {"limits.cpu": "100"}))
    manifest = pod("p", group="w", cpu=1)
    manifest["spec"] |= spec
    assert costs(world, world.read(manifest))[0] == millicores


@pytest.mark.parametrize(
    ("like", "taken"),
    [
        ({"group": "driver", "containers": [limited(2, 3)]}, (6000, 4000)),
        ({"group": "driver", "containers": [limited(3, 4)]}, (5334, 4000)),
        ({"group": "driver", "memory": "1Gi"}, (4000, 4000)),
        ({"group": "driver", "containers": [limited(1, "1e30")]}, (4000, 4000)),
        ({"containers": [limited(2, 3)]}, (4000, 4000)),
    ],
)
def test_a_member_of_another_size_keeps_the_ratio_of_limit_to_request_where_it_is_known(world, like, taken):
    world.put(quota("q", {"limits.cpu": "100"}))
    record = world.pod(**like)
    assert (costs(world, record, {"cpu": 4000}), record.problem) == (taken, None)


def affinity(kind="podAffinity", **fields):
    return {kind: {REQUIRED: [{"topologyKey": HOST, **fields}]}}


HIGH = {"priorityClassName": "high"}
DEADLINE = {"activeDeadlineSeconds": 60}
CROSSING = selecting("CrossNamespacePodAffinity")
LEANING = {"weight": 1, "podAffinityTerm": {"topologyKey": HOST, "namespaces": ["db"]}}


@pytest.mark.parametrize(
    ("spec", "fields", "taken"),
    [
        ({"scopes": ["Terminating"]}, DEADLINE, (1, 0)),
        ({"scopes": ["Terminating"]}, {}, (0, 0)),
        ({"scopes": ["NotTerminating"]}, DEADLINE, (0, 1)),
        ({"scopes": ["NotTerminating"]}, {}, (1, 1)),
        ({"scopes": ["BestEffort"]}, {"resources": {GPU: 1}}, (1, 1)),
        ({"scopes": ["BestEffort"]}, {"memory": 1}, (0, 0)),
        ({"scopes": ["NotBestEffort"]}, {"cpu": 1}, (1, 1)),
        ({"scopes": ["NotBestEffort"]}, {"containers": [limited(0, 1)]}, (1, 0)),
        ({"scopes": ["PriorityClass"]}, HIGH, (1, 1)),
        ({"scopes": ["PriorityClass"]}, {}, (0, 0)),
        (selecting("PriorityClass", "In", "low", "high"), HIGH, (1, 1)),
        (selecting("PriorityClass", "In", "low"), HIGH, (0, 0)),
        (selecting("PriorityClass", "NotIn", "high"), HIGH, (0, 0)),
        (selecting("PriorityClass", "NotIn", "high"), {}, (1, 1)),
        (selecting("PriorityClass", "DoesNotExist"), {}, (1, 1)),
        (selecting("PriorityClass") | {"scopes": ["Terminating"]}, HIGH, (0, 0)),
        (selecting("PriorityClass") | {"scopes": ["Terminating"]}, HIGH | DEADLINE, (1, 0)),
        (selecting("VolumeAttributesClass", "DoesNotExist"), {}, (0, 0)),
        (CROSSING, {"affinity": affinity()}, (0, 0)),
        (CROSSING, {"affinity": affinity(namespaces=["ml"])}, (1, 1)),
        (CROSSING, {"affinity": affinity("podAntiAffinity", namespaceSelector={})}, (1, 1)),
        (CROSSING, {"affinity": {"podAffinity": {PREFERRED: [LEANING]}}}, (1, 1)),
        (CROSSING, {"groups": [group("w", 2, affinity=affinity(namespaces=["db"]))]}, (1, 1)),
    ],
)
def test_a_quota_counts_only_the_pods_in_all_its_scopes(world, spec, fields, taken):
    world.put(quota("q", {"count/pods": "100"}, **spec))
    assert costs(world, world.pod(group="w", **fields)) == taken


def test_a_placeholder_has_its_owners_priority_class(world):
    world.put(quota("q", {"pods": "100"}, **selecting("PriorityClass", "In", "high")))
    high, plain = world.pod(**HIGH), world.pod()
    assert (costs(world, plain, owner=high), costs(world, high, owner=plain)) == ((0, 1), (1, 0))
