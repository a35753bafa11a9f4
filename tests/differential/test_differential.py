"""dibs and the real kube-scheduler agree on which nodes suit a pod, and on whether it can be placed.

`make differential SEEDS=100-199` runs other clusters than the few of `make test`.
"""

import os
from collections import Counter
from random import Random

import pytest

from dibs.sandbox.cluster import open_sandbox
from dibs.sandbox.gpus import DRIVER, H100, gpu, gpu_class, gpu_slice, shared_slice
from dibs.sandbox.programs import kubernetes_minor
from dibs_core.config import Config
from dibs_core.decisions import Bind, Prepare
from dibs_core.scheduler import Scheduler
from dibs_shim.objects.kinds import DEVICE_KINDS, KINDS, PODS, TAINT_RULES
from dibs_shim.translate import REVIEWS_PER_TURN, Translator
from tests.differential.claims import ClaimScenario
from tests.differential.constraints import HOST, REQUIRED
from tests.differential.expressions import ALWAYS
from tests.differential.features import FeatureScenario
from tests.differential.scenario import CAREFREE, Scenario
from tests.differential.stock import suitable_nodes
from tests.integration.devices import AMPERE, GPU, claiming, first_available, option, request

FIRST, _, LAST = os.environ.get("SEEDS", "0-2").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
PODS_PER_CLUSTER = {"nodes and volumes": 200, "claims": 120, "device features": 120}

REFUSALS = [
    "node selector",
    "node affinity",
    "untolerated",
    "cordoned",
    "host port",
    "pod affinity asks for",
    "anti-affinity rules out",
    "anti-affinity objects",
    "would skew",
    "attach limit",
    "cannot reach the volume",
    "no free volume",
    "allowed topologies",
    "storage capacity",
    "being provisioned",
    "ReadWriteOncePod",
    "have disk",
    "its volumes yet",
]
CLAIM_REFUSALS = [
    "have no devices",
    "too few devices",
    "too few free devices",
    "with one",
    "all their devices",
    "cannot reach the devices",
    "Key not found",
    "does not exist",
]
FEATURE_REFUSALS = [
    "without the taint",
    "with memory",
    "that differ in",
    "complete, valid pool",
]


@pytest.fixture(scope="module")
def frozen():
    with open_sandbox(kubelet=False, controllers=False) as sandbox:
        yield sandbox


def ask_dibs(api, seed, refusals, kinds=KINDS):
    """Gives the core one waiting pod at a time. Yields each, its suitable nodes and the chosen one."""
    translator = Translator(["dibs"], trust_user_annotation=False)
    core, rules = Scheduler(Config(), translator.rules), translator.rules

    def tell(facts):
        for fact in facts:
            core.apply(fact)
        if translator.behind:
            tell(translator.review(REVIEWS_PER_TURN))

    objects = [(kind, item) for kind in kinds for item in api.call("GET", kind.path)["items"]]
    Random(seed).shuffle(objects)
    waiting = []
    for kind, item in objects:
        if kind is PODS and "nodeName" not in item["spec"]:
            waiting.append(item)
        else:
            tell(translator.changed(kind, kind.model.from_data(item)))

    for item in waiting:
        tell(translator.changed(PODS, PODS.model.from_data(item)))
        pod = translator.pods[item["metadata"]["uid"]]
        judge, problem = rules.filter(pod.shape, pod.traits), pod.problem and pod.problem.message
        verdicts = {
            node.name: problem or rules.static_filter(pod.shape.selector, node) or (judge and judge(node))
            for node in core.views.nodes()
        }
        allowed = (name for name, refusal in verdicts.items() if not refusal)
        suitable = {name for name in allowed if pod.shape.size.fits(core.views.free(name))}
        refusals.update(verdicts.values())
        decisions = core.decide(pod.created, budget=10_000)
        yield (
            item,
            suitable,
            next((each.node for each in decisions if isinstance(each, Bind | Prepare)), None),
        )
        tell(translator.removed(PODS, pod.uid))
    assert core.audit() == []


@pytest.mark.timeout(120 + 30 * len(SEEDS))
@pytest.mark.parametrize("subject", PODS_PER_CLUSTER)
def test_dibs_agrees_with_kube_scheduler(frozen, capsys, subject):
    build, kinds, expected_refusals = Scenario, KINDS, REFUSALS
    if subject == "claims":
        if not frozen.api.serves("resource.k8s.io/v1"):
            pytest.skip("Resource claims came with Kubernetes 1.34")
        build, kinds, expected_refusals = ClaimScenario, (*KINDS, *DEVICE_KINDS), CLAIM_REFUSALS
    elif subject == "device features":
        if kubernetes_minor() < 37:
            pytest.skip("The last of these features came with Kubernetes 1.37")
        build, kinds, expected_refusals = (
            FeatureScenario,
            (*KINDS, *DEVICE_KINDS, TAINT_RULES),
            FEATURE_REFUSALS,
        )
    refusals, counts, disagreements = set(), Counter(), []
    for seed in SEEDS:
        scenario = build(frozen.api, seed)
        scenario.build(PODS_PER_CLUSTER[subject])
        stock = suitable_nodes(frozen)
        for pod, suitable, chosen in ask_dibs(frozen.api, seed, refusals, kinds):
            name = pod["metadata"]["name"]
            expected, why = stock[name]
            counts.update(pods=1, placed=bool(chosen), pairs=len(scenario.nodes), suitable=len(suitable))
            if suitable != expected or chosen not in (expected or [None]):
                disagreements.append(
                    f"Seed {seed}, {name}: dibs allows {sorted(suitable)} and chose {chosen}; "
                    f"kube-scheduler allows {sorted(expected)} ({why})\n{scenario.describe(pod)}"
                )
        scenario.remove()

    with capsys.disabled():
        print(
            f"\n{subject.capitalize()}: {len(SEEDS)} clusters, "
            f"{counts['pods']:,} pods ({counts['placed']:,} placed), "
            f"{counts['pairs']:,} pairs of pod and node ({counts['suitable']:,} suitable): "
            f"{len(disagreements)} disagreements"
        )
    assert not disagreements, "\n".join(disagreements[:5])
    assert counts["pods"] == len(SEEDS) * PODS_PER_CLUSTER[subject]
    if len(SEEDS) > 2:
        assert [
            words for words in expected_refusals if not any(words in (each or "") for each in refusals)
        ] == []


def stock_answers(wrong, right):
    """For a fault that kube-scheduler has in 1.34 and no longer in 1.37."""
    minor = kubernetes_minor()
    return [wrong] * (minor < 37) + [right] * (minor > 34)


def test_only_dibs_honors_a_namespace_selector_that_merely_excludes(frozen):
    """kube-scheduler 1.34 also tests the newcomer's selector against no labels, so it matches everywhere."""
    scenario = Scenario(frozen.api, 0)
    scenario.label_namespace("red", {"team": "ops"})
    scenario.create("Node", "a", {"labels": {HOST: "a"}}, status={"allocatable": {"pods": "9"}})
    scenario.create("Pod", "resident", {"namespace": "red"}, spec=CAREFREE | {"nodeName": "a"})
    not_ops = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["ops"]}]}
    term = {"topologyKey": HOST, "labelSelector": {}, "namespaceSelector": not_ops}
    spec = CAREFREE | {"schedulerName": "dibs", "affinity": {"podAntiAffinity": {REQUIRED: [term]}}}
    scenario.create("Pod", "waiting", {"namespace": "red"}, spec=spec)

    stock, _ = suitable_nodes(frozen)["waiting"]
    [(_, suitable, _)] = ask_dibs(frozen.api, 0, set())
    scenario.remove()
    assert suitable == {"a"}
    assert stock in stock_answers(wrong=set(), right=suitable)


def test_only_dibs_takes_all_to_mean_all_in_a_later_alternative(frozen):
    """After the first device, kube-scheduler 1.34 goes on by the count of the first alternative."""
    if not frozen.api.serves("resource.k8s.io/v1"):
        pytest.skip("Resource claims came with Kubernetes 1.34")
    scenario = ClaimScenario(frozen.api, 0)
    scenario.begin()
    scenario.create("Node", "a", status={"allocatable": {"pods": "9"}})
    frozen.api.create(gpu_slice("a", H100, H100))
    scenario.add_holder("a", gpu("a", 1), admin=False)
    scenario.add_claim("both", [first_available(old=option(1, AMPERE), every=option("All"))])
    spec = CAREFREE | {"schedulerName": "dibs", "resourceClaims": claiming("both")}
    scenario.create("Pod", "waiting", {"namespace": "red"}, spec=spec)

    stock, _ = suitable_nodes(frozen)["waiting"]
    [(_, suitable, _)] = ask_dibs(frozen.api, 0, set(), (*KINDS, *DEVICE_KINDS))
    scenario.remove()
    assert suitable == set()
    assert stock in stock_answers(wrong={"a"}, right=suitable)


def test_only_dibs_needs_two_devices_for_two_plain_gpus(frozen):
    """kube-scheduler gives the two containers a default share each of the one device."""
    if kubernetes_minor() < 37:
        pytest.skip("It is compared on the newest version")
    scenario = ClaimScenario(frozen.api, 0)
    scenario.begin()
    frozen.api.patch("DeviceClass", DRIVER, {"spec": gpu_class(extended=True)["spec"]})
    for node, count in {"one": 1, "two": 2}.items():
        scenario.create("Node", node, status={"allocatable": {"pods": "9"}})
        piece = shared_slice(node, *[H100] * count)
        for device in piece["spec"]["devices"]:
            device["capacity"]["memory"]["requestPolicy"]["default"] = "10Gi"
        frozen.api.create(piece)
    containers = [{"name": name, "image": "busybox", "resources": {"limits": {GPU: 1}}} for name in "ab"]
    spec = CAREFREE | {"schedulerName": "dibs", "containers": containers}
    scenario.create("Pod", "waiting", {"namespace": "red"}, spec=spec)

    stock, _ = suitable_nodes(frozen)["waiting"]
    [(_, suitable, _)] = ask_dibs(frozen.api, 0, set(), (*KINDS, *DEVICE_KINDS))
    scenario.remove()
    assert (suitable, stock) == ({"two"}, {"one", "two"})


def test_selectors_mean_the_same(frozen):
    if kubernetes_minor() < 34:
        pytest.skip("Resource claims came with Kubernetes 1.34")
    scenario = ClaimScenario(frozen.api, 0)
    scenario.begin()
    scenario.create("Node", "a", status={"allocatable": {"pods": "9"}})
    frozen.api.create(gpu_slice("a", H100))
    # An older server refuses CEL's extension for lists.
    expressions = [each for each in ALWAYS if kubernetes_minor() >= 37 or "lists.range" not in each]
    for at, expression in enumerate(expressions):
        scenario.add_claim(f"c-{at}", [request(1, expression)])
        spec = CAREFREE | {"schedulerName": "dibs", "resourceClaims": claiming(f"c-{at}")}
        scenario.create("Pod", f"p-{at}", {"namespace": "red"}, spec=spec)

    stock = suitable_nodes(frozen)
    chosen = [node for _, _, node in ask_dibs(frozen.api, 0, set(), (*KINDS, *DEVICE_KINDS))]
    scenario.remove()
    assert {expressions[int(name[2:])]: why for name, (nodes, why) in stock.items() if not nodes} == {}
    assert chosen == ["a"] * len(expressions)
