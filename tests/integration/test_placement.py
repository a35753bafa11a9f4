"""Node rules, node choice and gang topology."""

import pytest
import yaml

from dibs.sandbox.nodes import RACK, ZONE
from tests.integration.history import node_of
from tests.integration.manifests import container, gang, group, pod, queue, queue_file, taint

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def term(app, key=HOST):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}


def away_from(app):
    return {"podAntiAffinity": {REQUIRED: [term(app)]}}


def on_port_80():
    return [container(ports=[{"containerPort": 80, "hostPort": 80}])]


def domains(cluster, pods, label):
    labels = (cluster.get("Node", node_of(each))["metadata"]["labels"] for each in pods)
    return sorted(own[label] for own in labels)


def test_a_waiting_pod_counts_the_nodes_by_the_rule_that_refused_them(cluster):
    ssd = {"disk": "ssd"}
    cluster.add_nodes(3)
    cluster.add_nodes(2, labels=ssd, taints=[taint("spot")])
    cluster.add_nodes(2, labels=ssd, unschedulable=True)
    for n, node in enumerate(cluster.add_nodes(2, labels=ssd)):
        cluster.create(pod(f"listener-{n}", nodeName=node, containers=on_port_80()))
    cluster.start_dibs()
    cluster.create(pod("p", nodeSelector=ssd, containers=on_port_80()))
    message = cluster.wait_reason("p", "Unschedulable")
    assert "Of 6 nodes that it selects" in message
    assert "2 have the untolerated taint spot" in message
    assert "2 are cordoned" in message
    assert "2 have host port 80/TCP in use" in message
    cluster.create(pod("q", nodeSelector={"disk": "tape"}))
    cluster.wait_reason("q", "Unschedulable", "9 do not match the node selector (disk=tape)")


def test_a_waiting_pod_starts_when_a_node_changes(cluster):
    node = cluster.add_node(taints=[taint("spot")])
    cluster.start_dibs()
    cluster.create(pod("plain"), pod("picky", nodeSelector={"disk": "ssd"}))
    cluster.wait_reason("plain", "Unschedulable", "taint spot")
    cluster.patch("Node", node, {"spec": {"taints": None}})
    cluster.wait_running("plain")

    cluster.wait_reason("picky", "Unschedulable", "node selector")
    cluster.patch("Node", node, {"metadata": {"labels": {"disk": "ssd"}}})
    cluster.wait_running("picky")


def test_a_waiting_pod_starts_when_a_neighbour_comes_goes_or_changes(cluster):
    node = cluster.add_node()
    cluster.start_dibs()
    foreign = {"nodeName": node, "schedulerName": "other"}
    cluster.create(
        pod("hermit", affinity=away_from("noisy"), **foreign), pod("cat", labels={"app": "cat"}, **foreign)
    )
    cluster.create(pod("noisy", labels={"app": "noisy"}), pod("mouse", affinity=away_from("cat")))
    cluster.create(pod("client", affinity={"podAffinity": {REQUIRED: [term("db")]}}))
    cluster.wait_reason("noisy", "Unschedulable", "anti-affinity objects")
    cluster.wait_reason("mouse", "Unschedulable", "anti-affinity rules out")
    cluster.wait_reason("client", "Unschedulable", "pod affinity")

    cluster.create(pod("db", labels={"app": "db"}))
    cluster.wait_running("client")
    cluster.annotate("cat", labels={"app": "dog"})
    cluster.wait_running("mouse")
    cluster.finish("hermit")
    cluster.wait_running("noisy")
    assert cluster.history.binds()[-2:] == ["mouse", "noisy"]


@pytest.mark.parametrize(
    ("existing", "fields"),
    [
        (4, {"labels": {"app": "g"}, "affinity": away_from("g")}),
        (1, {"labels": {"app": "g"}, "affinity": away_from("g")}),
        (4, {"containers": on_port_80()}),
    ],
    ids=["anti-affinity", "anti-affinity-of-late-members", "host-port"],
)
def test_a_gang_of_four_that_cannot_share_a_node_takes_nothing_on_three(cluster, existing, fields):
    cluster.add_nodes(3)
    cluster.start_dibs()
    members = [pod(f"g-{n}", app="g", min_member=4, **fields) for n in range(4)]
    cluster.create(*members[:existing])
    cluster.wait_reason("g-0", "Unschedulable", "3 fit now")
    assert cluster.history.ever(node_of) == []

    cluster.add_node()
    cluster.wait_running("g-0")
    for member in members[existing:]:
        cluster.create(member)
    cluster.wait_pods("g-", 4, "Running")
    assert len(set(map(node_of, cluster.pods()))) == 4


def test_a_gang_spreads_over_zones(cluster):
    for zone in "aaab":
        cluster.add_node(labels={ZONE: zone})
    cluster.start_dibs()
    spread = [term("g", ZONE) | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    cluster.create(*gang("g", 6, labels={"app": "g"}, topologySpreadConstraints=spread))
    cluster.wait_pods("g-", 6, "Running")
    assert domains(cluster, cluster.pods(), ZONE) == list("aaabbb")


def test_a_gang_that_needs_two_racks_waits_if_it_requires_one_and_starts_if_it_prefers_one(cluster):
    cluster.add_nodes(6, memory="1Gi")
    cluster.start_dibs()
    cluster.create(*gang("strict", 3, memory="1Gi", annotations={"dibs/topology": RACK}))
    cluster.wait_reason("strict-0", "WaitingInQueue", RACK)

    cluster.create(*gang("loose", 3, memory="1Gi", annotations={"dibs/preferred-topology": RACK}))
    names = cluster.wait_pods("loose", 3, "Running")
    assert len(set(domains(cluster, cluster.pods("loose"), RACK))) == 2
    assert sorted(cluster.history.binds()) == names


def test_a_gang_takes_the_tightest_rack_and_later_members_follow_it(cluster):
    for rack, count in (("wide", 4), ("snug", 3), ("tiny", 2)):
        cluster.add_nodes(count, memory="1Gi", labels={RACK: rack})
    cluster.start_dibs()
    fields = {"app": "g", "memory": "1Gi", "annotations": {"dibs/topology": RACK}}
    fields |= {"group": "w", "groups": [group("w", 3, memory="1Gi")]}
    cluster.create(pod("g-0", **fields))
    assert domains(cluster, cluster.wait_placeholders(2), RACK) == ["snug"] * 2
    cluster.create(pod("g-1", **fields), pod("g-2", **fields))
    cluster.finish("g-1", exit_code=1)
    cluster.create(pod("g-3", **fields))
    cluster.wait_running("g-0", "g-2", "g-3")
    assert domains(cluster, cluster.pods(), RACK) == ["snug"] * 4


@pytest.mark.parametrize(
    ("policy", "chosen"),
    [
        ({"type": "fair"}, "idle"),
        ({"type": "binpacking"}, "busy-cpu"),
        ({"type": "binpacking", "resourceweights": {"memory": 1}}, "busy-memory"),
    ],
    ids=["fair", "binpacking", "weights"],
)
def test_the_sort_policy_chooses_among_nodes(cluster, policy, chosen):
    for name, size in (("busy-cpu", {"cpu": 3}), ("busy-memory", {"memory": "512Mi"}), ("idle", {})):
        cluster.create(pod(f"on-{name}", nodeName=cluster.add_node(name, cpu=4, memory="1Gi"), **size))
    queues = yaml.safe_load(queue_file(queue("default")))
    queues["partitions"][0]["nodesortpolicy"] = policy
    cluster.start_dibs(queues=yaml.safe_dump(queues))
    cluster.create(pod("p", cpu="100m", memory="10Mi"))
    assert cluster.wait_bound("p") == chosen


def test_preferences_outrank_the_sort_policy_and_never_block(cluster):
    cluster.add_node("idle", taints=[taint("old", effect="PreferNoSchedule")])
    cluster.add_node("busy")
    cluster.add_node("busiest", labels={"disk": "ssd"})
    cluster.create(pod("a", nodeName="busy", cpu=1), pod("b", nodeName="busiest", cpu=2))
    cluster.start_dibs()
    ssd = {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}
    cluster.create(
        pod("plain"), pod("fond", affinity={"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": ssd}]}})
    )
    cluster.create(pod("large", cpu=4))
    assert list(map(cluster.wait_bound, ["plain", "fond", "large"])) == ["busy", "busiest", "idle"]


def test_a_pod_that_is_resized_in_place_is_charged_its_new_size(cluster):
    cluster.needs("1.33", "in-place resize")
    cluster.add_node(cpu=4)
    cluster.start_dibs()
    cluster.create(pod("elastic", cpu=1))
    cluster.wait_running("elastic")

    def resize(cpu):
        cluster.patch("Pod", "elastic/resize", {"spec": {"containers": [container(cpu=cpu)]}})

    def report(cpu):
        status = cluster.pod("elastic")["status"]["containerStatuses"][0]
        status |= {"resources": {"requests": {"cpu": cpu}}, "allocatedResources": {"cpu": cpu}}
        cluster.patch("Pod", "elastic/status", {"status": {"containerStatuses": [status]}})

    report("1")
    resize(3)
    report("3")
    resize(1)
    cluster.create(pod("next", cpu=2))
    cluster.wait_reason("next", "Unschedulable", "cpu")
    report("1")
    cluster.wait_running("next")
