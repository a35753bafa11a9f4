"""Where a waiting gang's placeholders fit, judged by the rules that the differential tests check."""

import pytest

from dibs_core.decisions import CreatePlaceholder
from dibs_shim.writes.constraints import PlaceholderConstraints
from dibs_shim.writes.manifest import manifest
from tests.integration.manifests import group, taint
from tests.shim.world import HOST, REQUIRED, ZONE, World


@pytest.fixture
def world():
    world = World()
    for name, zone in zip("abcd", "xxyy", strict=True):
        world.add_node(name, {ZONE: zone})
    return world


def on(*alternatives):
    terms = [
        {"matchExpressions": [{"key": HOST, "operator": "In", "values": list(n)}]} if n else {}
        for n in alternatives
    ]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def term(kind, role, key=HOST, **more):
    selector = {"matchLabels": {"role": role}} if role else None
    return {"affinity": {kind: {REQUIRED: [{"topologyKey": key, "labelSelector": selector, **more}]}}}


def member(world, role, declared=None, app="etl", **fields):
    groups = [group("driver", 1), group("workers", 2, **declared or {})]
    return world.pod(role, app=app, group=role, groups=groups, labels={"role": role}, **fields)


def placeholder(world, *models, topology=None):
    """One of the first model's group."""
    spec = next(each for each in models[0].gang.groups if each.name == models[0].group)
    hold = CreatePlaceholder(models[0], spec, 0, spec.shape.size, models, topology)
    return world.read(
        {"kind": "Pod", **manifest(hold, "pause", PlaceholderConstraints(hold, world.rules), [{}])}
    )


@pytest.mark.parametrize(
    ("declared", "own", "suits"),
    [
        ({"nodeSelector": {ZONE: "x"}}, {"nodeSelector": {HOST: "b"}}, "b"),
        (on("ab", "c"), on("b", "cd"), "bc"),
        (on("ab", ""), on("", "bc"), "b"),
        (on(*["ab"] * 20), on(*["bc"] * 20), "bc"),
        ({}, term("podAntiAffinity", None), "abcd"),
        ({}, term("podAffinity", None), ""),
    ],
)
def test_a_placeholder_has_its_groups_demands_and_its_members(world, declared, own, suits):
    assert world.suits(placeholder(world, member(world, "workers", declared, **own))) == suits


def test_it_tolerates_only_what_its_group_does(world):
    world.add_node("e", taints=[taint("declared")])
    world.add_node("f", taints=[taint("own")])
    model = member(
        world, "workers", {"tolerations": [{"key": "declared"}]}, tolerations=[{"operator": "Exists"}]
    )
    assert world.suits(placeholder(world, model)) == "abcde"


def test_anti_affinity_to_another_group_holds_whichever_is_a_placeholder_and_whichever_comes_first(world):
    driver, worker = member(world, "driver", **term("podAntiAffinity", "workers")), member(world, "workers")
    for first in (driver, placeholder(world, driver, worker)):
        for second in (worker, placeholder(world, worker, driver)):
            for placed, judged in ((first, second), (second, first)):
                world.place("a", placed)
                assert world.suits(judged) == "bcd"
                world.rules.remove(placed.traits, "a")


def test_twins_select_no_other_gangs_placeholders(world):
    apart = term("podAntiAffinity", "workers")
    world.place("a", placeholder(world, member(world, "workers", app="other"), topology=ZONE))
    assert world.suits(placeholder(world, member(world, "workers", **apart), topology=ZONE)) == "abcd"


@pytest.mark.parametrize("scope", [{"namespaces": ["web"]}, {"namespaceSelector": {}}])
def test_a_term_keeps_its_namespaces(world, scope):
    world.place("a", namespace="web", labels={"role": "cache"})
    model = member(world, "workers", **term("podAntiAffinity", "cache", **scope))
    assert world.suits(placeholder(world, model)) == "bcd"


@pytest.mark.parametrize("role", ["cache", "workers"])
def test_affinity_to_a_running_pod_stays_as_it_is(world, role):
    world.place("c", labels={"role": role})
    model = member(world, "workers", **term("podAffinity", role, ZONE))
    assert world.suits(placeholder(world, model, topology=ZONE)) == "cd"


def test_affinity_to_another_group_follows_whatever_is_shown_for_it(world):
    driver, worker = member(world, "driver"), member(world, "workers", **term("podAffinity", "driver"))
    world.place("c", placeholder(world, driver, worker, topology=ZONE))
    assert world.suits(placeholder(world, worker, driver, topology=ZONE)) == "c"

    beside_the_member = placeholder(world, worker, driver)
    world.place("a", driver)
    assert world.suits(beside_the_member) == "a"
