"""The rules without volumes. Node names are letters, and a set of nodes is written as a word."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dibs_core.records import Shape
from tests.integration.manifests import container, group, pod, taint
from tests.shim.world import HOST, PREFERRED, REQUIRED, ZONE, StandIn, World, api_object


def four_nodes():
    world = World()
    world.add_node("a", {ZONE: "east", "gen": "3"})
    world.add_node("b", {ZONE: "east", "gen": "10"})
    world.add_node("c", {ZONE: "west", "gen": "new"})
    world.add_node("d")
    return world


@pytest.fixture
def world():
    return four_nodes()


def has(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


def on_nodes(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}


def term(app, key=HOST, **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: terms}}


def away(*terms):
    return {"podAntiAffinity": {REQUIRED: terms}}


def spread(key, **fields):
    return [term("x", key, maxSkew=1, whenUnsatisfiable="DoNotSchedule") | fields]


X = {"app": "x"}


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [
        ([has(ZONE, "In", "east")], "ab"),
        ([has(ZONE, "NotIn", "east")], "cd"),
        ([has(ZONE, "Exists")], "abc"),
        ([has(ZONE, "DoesNotExist")], "d"),
        ([has("gen", "Gt", "3")], "b"),
        ([has("gen", "Lt", "4")], "a"),
        ([has("gen", "Gt", "x")], ""),
        ([has("gen", "Near", "3")], ""),
        ([{}, has(ZONE, "In", "west")], "c"),
        (
            [has(ZONE, "Exists") | {"matchFields": has("metadata.name", "NotIn", "a")["matchExpressions"]}],
            "bc",
        ),
    ],
)
def test_node_affinity(world, terms, nodes):
    assert world.suits(affinity=on_nodes(*terms)) == nodes


def test_node_selector_and_affinity_must_both_hold(world):
    verdicts = world.verdicts(
        world.pod(nodeSelector={ZONE: "east"}, affinity=on_nodes(has("gen", "Gt", "5")))
    )
    assert Counter(verdicts.values()) == {
        None: 1,
        "do not match the node affinity": 1,
        f"do not match the node selector ({ZONE}=east)": 2,
    }


@pytest.mark.parametrize(
    ("toleration", "nodes"),
    [
        ({"key": "other"}, "c"),
        ({"key": "spot"}, "bc"),
        ({"key": "spot", "value": "yes"}, "ac"),
        ({"key": "spot", "operator": "Exists"}, "abc"),
        ({"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}, "bc"),
        ({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}, "cd"),
        ({"operator": "Exists"}, "abcd"),
    ],
)
def test_taints_and_cordons(world, toleration, nodes):
    world.add_node("a", taints=[taint("spot", "yes")])
    world.add_node("b", taints=[taint("spot", effect="NoExecute")])
    world.add_node("c", taints=[taint("spot", effect="PreferNoSchedule")])
    world.add_node("d", unschedulable=True)
    assert world.suits(tolerations=[toleration]) == nodes


@pytest.mark.parametrize(
    ("operator", "value", "nodes"),
    [("Gt", "900", "b"), ("Gt", "-1", "ab"), ("Lt", "1000", "a"), ("Lt", "900", ""), ("Lt", "9" * 18, "ab")],
)
def test_a_toleration_compares_the_taints_integer_with_its_own(world, operator, value, nodes):
    for name, level in zip("abcde", ("900", "1000", "0950", "high", str(2**63)), strict=True):
        world.add_node(name, taints=[taint("sla", level)])
    tolerations = [{"key": "sla", "operator": operator, "value": value}]
    [declared] = world.pod(groups=[group("w", 1, tolerations=tolerations)]).gang.groups
    assert (world.suits(tolerations=tolerations), world.suits(declared)) == (nodes, nodes)


def declare(world, name, *features):
    labels = world.nodes[name].labels
    return world.put(api_object("Node", name, {"labels": labels}, status={"declaredFeatures": features}))


def restarting(action):
    return [container(restartPolicyRules=[{"action": action}])]


OWN_USERS = {"hostNetwork": True, "hostUsers": False}


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"containers": restarting("RestartAllContainers")}, "ab"),
        ({"initContainers": restarting("RestartAllContainers")}, "ab"),
        ({"containers": restarting("Restart")}, "abcd"),
        (OWN_USERS, "b"),
        ({"hostNetwork": True}, "abcd"),
        ({"hostUsers": False}, "abcd"),
        ({"containers": [container(volumeMounts=[{"bindMountOptions": ["noexec"]}])]}, "c"),
        ({"containers": [container(volumeMounts=[{"name": "data"}])]}, "abcd"),
        ({"containers": restarting("RestartAllContainers"), **OWN_USERS}, "b"),
    ],
)
def test_a_pod_and_the_members_like_it_need_nodes_that_declare_its_features(world, fields, nodes):
    declare(world, "a", "RestartAllContainersOnContainerExits")
    declare(world, "b", "RestartAllContainersOnContainerExits", "UserNamespacesHostNetworkSupport")
    declare(world, "c", "VolumeBindMountOptions")
    assert world.suits(**fields) == nodes

    served = world.pod().shape.selector
    member, shorthand = world.pod(groups=[group("w", 2)], **fields), world.pod(min_member=2, **fields)
    for spec, typical in ((member.gang.groups[0], member), (shorthand.gang.groups[0], None)):
        selector, traits = world.rules.member_template(spec, typical, served)
        assert world.suits(StandIn(Shape.of(spec.shape.size, selector), traits)) == nodes


def test_a_node_without_a_feature_says_so_and_still_counts_for_a_spread(world):
    declare(world, "a", "UserNamespacesHostNetworkSupport")
    world.place("a", labels=X)
    verdicts = world.verdicts(world.pod(labels=X, topologySpreadConstraints=spread(ZONE), **OWN_USERS))
    assert "would skew" in verdicts["a"]
    assert verdicts["c"] == "do not declare the feature UserNamespacesHostNetworkSupport"


def listening(restart=None, **port):
    return [container(ports=[{"hostPort": 80} | port], restartPolicy=restart or "")]


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"containers": listening()}, "cd"),
        ({"containers": listening(hostIP="10.0.0.1")}, "cd"),
        ({"containers": listening(hostIP="::")}, "bcd"),
        ({"containers": listening(protocol="UDP")}, "abcd"),
        ({"containers": listening(hostPort=81)}, "abcd"),
        ({"initContainers": listening()}, "abcd"),
        ({"initContainers": listening("Always")}, "cd"),
    ],
)
def test_host_ports(world, fields, nodes):
    world.place("a", containers=listening())
    world.place("b", containers=listening(hostIP="10.0.0.1", protocol="TCP"))
    assert world.suits(**fields) == nodes


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"affinity": near(term("x"))}, "a"),
        ({"affinity": near(term("x", ZONE))}, "ab"),
        ({"affinity": near(term("x", ZONE), term("y", ZONE))}, ""),
        ({"affinity": near(term("new", ZONE))}, ""),
        ({"affinity": near(term("new", ZONE)), "labels": {"app": "new"}}, "abc"),
        ({"affinity": near(term("x", namespaces=["ops"]))}, "c"),
        ({"affinity": near(term("x", namespaceSelector={}))}, "ac"),
        ({"affinity": away(term("x", ZONE))}, "cd"),
        ({"affinity": away(term("x"), term("y"))}, "cd"),
        ({"affinity": away(term("x", labelSelector=None))}, "abcd"),
        ({"affinity": away(term("x", labelSelector={}))}, "cd"),
        ({"labels": {"app": "noisy"}}, "cd"),
        ({"labels": {"app": "noisy"}, "namespace": "ops"}, "abcd"),
    ],
)
def test_pod_affinity(world, fields, nodes):
    world.place("a", labels=X)
    world.place(
        "b", labels={"app": "y"}, affinity=away(term("noisy", ZONE)), schedulerName="other", nodeName="b"
    )
    world.place("c", labels=X, namespace="ops")
    assert world.suits(**fields) == nodes


def test_affinity_follows_the_labels_of_namespaces_and_nodes(world):
    world.place("a", labels=X, namespace="ops")
    seeker = world.pod(affinity=near(term("x", ZONE, namespaceSelector={"matchLabels": {"team": "a"}})))
    assert world.suits(seeker) == ""
    world.put(api_object("Namespace", "ops", {"labels": {"team": "a"}}))
    assert world.suits(seeker) == "ab"
    world.add_node("a", {ZONE: "west"})
    assert world.suits(seeker) == "ac"


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"topologySpreadConstraints": spread(ZONE)}, "c"),
        ({"topologySpreadConstraints": spread(ZONE, maxSkew=2)}, "abc"),
        ({"topologySpreadConstraints": spread(ZONE), "labels": {}}, "abc"),
        ({"topologySpreadConstraints": spread(ZONE, labelSelector={})}, "abc"),
        ({"topologySpreadConstraints": spread(ZONE, minDomains=3)}, ""),
        ({"topologySpreadConstraints": spread(ZONE), "namespace": "ops"}, "abc"),
        (
            {"topologySpreadConstraints": spread(ZONE, matchLabelKeys=["run"]), "labels": X | {"run": 2}},
            "abc",
        ),
        ({"topologySpreadConstraints": spread(HOST)}, "d"),
        ({"topologySpreadConstraints": spread(HOST) + spread(ZONE, maxSkew=9)}, "abc"),
        ({"topologySpreadConstraints": spread(ZONE), "nodeSelector": {ZONE: "east"}}, "ab"),
        (
            {
                "topologySpreadConstraints": spread(ZONE, nodeAffinityPolicy="Ignore"),
                "nodeSelector": {ZONE: "east"},
            },
            "",
        ),
    ],
)
def test_topology_spread(world, fields, nodes):
    for name in "abc":
        world.place(name, labels=X)
    leaving = pod("leaving", labels=X, nodeName="d")
    leaving["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    world.place("d", world.read(leaving))
    assert world.suits(**{"labels": X} | fields) == nodes


@pytest.mark.parametrize(("policy", "nodes"), [("Ignore", ""), ("Honor", "ab")])
def test_an_empty_tainted_domain_holds_the_spread_back_unless_taints_are_honored(world, policy, nodes):
    world.add_node("c", {ZONE: "west"}, taints=[taint("spot")])
    world.place("a", labels=X)
    assert world.suits(labels=X, topologySpreadConstraints=spread(ZONE, nodeTaintsPolicy=policy)) == nodes


def leaning(kind, *weighted):
    key = "preference" if kind == "nodeAffinity" else "podAffinityTerm"
    return {"affinity": {kind: {PREFERRED: [{"weight": weight, key: each} for weight, each in weighted]}}}


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({}, None),
        (leaning("nodeAffinity", (1, has(ZONE, "In", "east")), (5, has(ZONE, "In", "west"))), "c"),
        (leaning("nodeAffinity", (1, has(ZONE, "In", "north"))), None),
        (leaning("podAffinity", (1, term("x", ZONE))), "ab"),
        (leaning("podAntiAffinity", (1, term("x"))), "bcd"),
        ({"topologySpreadConstraints": spread(ZONE, whenUnsatisfiable="ScheduleAnyway")}, "c"),
    ],
)
def test_soft_rules_rank_nodes_and_refuse_none(world, fields, nodes):
    world.place("a", labels=X)
    assert (world.prefers(**fields), world.suits(**fields)) == (nodes, "abcd")


def test_a_soft_taint_ranks_nodes_only_for_pods_that_mind_it(world):
    world.add_node("a", taints=[taint("old", effect="PreferNoSchedule")])
    assert (world.prefers(), world.prefers(tolerations=[{"key": "old"}])) == ("bcd", None)


def test_a_stand_in_has_the_tolerations_and_demands_that_the_server_gives_its_placeholder(world):
    world.add_node("a", {ZONE: "east", "gen": "3"}, taints=[taint("gpu")])
    [spec] = world.pod(groups=[group("w", 1, nodeSelector={ZONE: "east"})]).gang.groups
    placeholder = world.pod(nodeSelector={"gen": "3"}, tolerations=[{"key": "gpu"}])
    for served, nodes in ((None, "b"), (placeholder.shape.selector, "a")):
        selector, traits = world.rules.member_template(spec, None, served)
        assert world.suits(StandIn(Shape.of(spec.shape.size, selector), traits)) == nodes


def test_a_stand_in_satisfies_both_its_group_and_a_typical_member(world):
    groups = [group("w", 3, nodeSelector={ZONE: "east"})]
    member = world.pod(groups=groups, labels=X, affinity=away(term("x")) | on_nodes(has("gen", "Exists")))
    selector, traits = world.rules.member_template(member.gang.groups[0], member, None)
    stand_in = StandIn(Shape.of(member.shape.size, selector), traits)
    assert world.suits(stand_in) == "ab"
    world.place("a", stand_in)
    assert (world.suits(stand_in), world.suits(member)) == ("b", "bc")


@pytest.mark.parametrize(
    ("selectors", "allowed"),
    [
        ([{"matchLabels": X}], {"ml/b0": 2}),
        ([{}, None, {"matchLabels": {"app": "y"}}], {"ml/b0": 2}),
        ([{}, {"matchLabels": X}], {"ml/b0": 0, "ml/b1": 0}),
    ],
)
def test_disruption_budgets(world, selectors, allowed):
    for n, selector in enumerate(selectors):
        world.put(
            api_object(
                "PodDisruptionBudget", f"b{n}", spec={"selector": selector}, status={"disruptionsAllowed": 2}
            )
        )
    assert world.rules.budgets(world.pod(labels=X).traits) == allowed
    assert world.rules.budgets(world.pod(labels=X, namespace="ops").traits) == {}


SORTS = [
    {},
    {"labels": X},
    {"containers": listening()},
    {"labels": {"app": "y"}, "affinity": away(term("x", ZONE))},
    {"labels": X, "affinity": away(term("x"))},
    {"labels": {"app": "y"}, "affinity": near(term("y", ZONE))},
    {"labels": X, "topologySpreadConstraints": spread(ZONE)},
]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, len(SORTS) - 1), st.sampled_from("abcd"), st.integers(0, 3)), max_size=25
    )
)
def test_verdicts_depend_on_the_pods_in_place_and_change_only_with_those_that_interact(moves):
    world, placed = four_nodes(), []
    pods = [world.pod(**fields) for fields in SORTS]
    for sort, node, action in moves:
        before = list(map(world.suits, pods))
        if action == 0 and placed:
            sort, node = placed.pop(sort % len(placed))
            world.rules.remove(pods[sort].traits, node)
        else:
            placed.append((sort, node))
            world.place(node, pods[sort])
        for record, suited in zip(pods, before, strict=True):
            assert world.suits(record) == suited or world.rules.interacts(record.traits, pods[sort].traits)

    fresh = four_nodes()
    for sort, node in placed:
        fresh.place(node, pods[sort])
    assert list(map(world.suits, pods)) == list(map(fresh.suits, pods))


def test_verdicts_outlast_the_bounds_of_the_indexes(world):
    world.place("a", labels=X)
    hermit = world.pod(affinity=away(term("x", ZONE)))
    assert world.suits(hermit) == "cd"
    for n in range(4200):
        selector = {"matchLabels": {f"key-{n}": "x"}}
        assert world.suits(affinity=away(term("x", f"topology-{n}", labelSelector=selector))) == "abcd"
    world.place("c", labels=X)
    assert world.suits(hermit) == "d"
