"""How an `Evict` is carried out. Whom to evict is the core's choice, and is tested with preemption."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from dibs_core.decisions import Evict
from dibs_core.records import Pod, Shape
from dibs_core.resources import NOTHING
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.metrics import Metrics
from dibs_shim.writes.events import Events
from dibs_shim.writes.evictions import Eviction
from tests.integration.faults.proxy import DELETE, EVICT
from tests.integration.history import name_of
from tests.integration.manifests import pod


@pytest.fixture
def evict(cluster, proxy):
    """Runs the pods a, b, c and d. Evicts sets such as "ab", and returns the names of those spared."""
    cluster.add_nodes(1)
    records = {}
    for name in "abcd":
        made = cluster.create(pod(name, nodeName="node-1", labels={"name": name}, lingers=30))
        records[name] = Pod(made["metadata"]["uid"], cluster.namespace, name, Shape.of(NOTHING))
    cluster.wait_running(*records)

    async def run(sets):
        pods = tuple(tuple(map(records.get, victims)) for victims in sets)
        decision = Evict(pods, "Preempted", "Make way.", ("Make way.",) * len(sets))
        async with Client(await Credentials.load(cluster.release.write_kubeconfig(proxy.url))) as api:
            events = Events(api, metrics := Metrics())
            writing = asyncio.create_task(events.run())
            refused = await Eviction(api, events, metrics, decision).run()
            while len(events):
                await asyncio.sleep(0.01)
            writing.cancel()
        name_by_uid = {record.uid: name for name, record in records.items()}
        return "".join(map(name_by_uid.get, refused.spared if refused else ()))

    return lambda *sets: asyncio.run(run(sets))


def protect(cluster, name, budgets=1):
    for index in range(budgets):
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"name": name}}}
        metadata = {"name": f"keep-{index}"}
        cluster.create(
            {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}
        )


def evicted(cluster):
    """The pods that are leaving, each of which must say why."""
    leaving = [found for found in cluster.pods() if "deletionTimestamp" in found["metadata"]]
    for found in cluster.pods():
        reasons = [c["reason"] for c in found["status"]["conditions"] if c["type"] == "DisruptionTarget"]
        notes = [event["message"] for event in cluster.events(name_of(found), "Preempted")]
        assert (reasons, notes) == (
            (["PreemptionByScheduler"], ["Make way."]) if found in leaving else ([], [])
        )
    assert all(found["metadata"]["deletionGracePeriodSeconds"] == 30 for found in leaving)
    return "".join(map(name_of, leaving))


@pytest.mark.parametrize(
    ("protected", "budgets", "gone", "spared"),
    [("a", 1, "", "abcd"), ("b", 1, "", "bacd"), ("d", 1, "", "dabc"), ("a", 2, "", "abcd")],
)
def test_nobody_goes_if_one_may_not(cluster, evict, protected, budgets, gone, spared):
    protect(cluster, protected, budgets)

    assert evict("ab", "cd") == spared
    assert evicted(cluster) == gone


def test_a_budget_that_runs_out_midway_is_not_overridden(cluster, proxy, evict):
    selector = {"matchExpressions": [{"key": "name", "operator": "In", "values": ["a", "b"]}]}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "one"}}
    cluster.create(budget | {"spec": {"minAvailable": 1, "selector": selector}})
    cluster.wait_for(lambda: cluster.get("PodDisruptionBudget", "one")["status"]["disruptionsAllowed"])

    spared = evict("ab", "cd")

    assert (evicted(cluster), spared) in [("acd", "b"), ("bcd", "a")]
    assert proxy.count(DELETE) == 0


def test_a_single_pod_needs_no_dry_run(cluster, proxy, evict):
    assert evict("a") == ""
    assert (evicted(cluster), proxy.count("dryRun")) == ("a", 0)


def test_victims_go_side_by_side(cluster, proxy, evict):
    hang = proxy.hang(EVICT)
    with ThreadPoolExecutor() as pool:
        spared = pool.submit(evict, *"abcd")
        try:
            cluster.wait_for(lambda: proxy.holding == 4)
        finally:
            hang.lift()
    assert (spared.result(), evicted(cluster)) == ("", "abcd")


def test_an_eviction_whose_reply_is_lost_counts_once(cluster, proxy, evict):
    proxy.drop_reply(EVICT, times=2)

    assert evict("ab") == ""
    assert evicted(cluster) == "ab"


def test_a_successor_of_the_same_name_is_not_evicted_nor_is_a_budget_overridden_for_it(cluster, evict):
    cluster.delete("Pod", "a", gracePeriodSeconds=0)
    cluster.create(pod("a", nodeName="node-1"))
    cluster.wait_running("a")
    protect(cluster, "b")

    assert evict("abc") == "bac"
    assert evicted(cluster) == ""
