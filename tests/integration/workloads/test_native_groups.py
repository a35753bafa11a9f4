"""Kubernetes' own PodGroup, which `make versions` switches on in 1.37."""

import pytest

from tests.integration.manifests import job, priority_class
from tests.integration.workloads.cluster import PLACE
from tests.integration.workloads.native import native_group, native_members

SCHEDULED, DISRUPTED = "PodGroupInitiallyScheduled", "DisruptionTarget"


@pytest.fixture(autouse=True)
def served(cluster):
    cluster.needs("1.37", "its own PodGroup")


def wait_condition(cluster, group, kind, status):
    def said():
        conditions = cluster.read(group).get("status", {}).get("conditions", [])
        return {condition["type"]: condition["status"] for condition in conditions}

    cluster.wait_for(lambda: said().get(kind) == status, f"{kind} to be {status}")
    return said()


def test_two_groups_of_three_on_four_places_take_turns_and_say_so(cluster):
    cluster.add_places(4)
    first, second = (cluster.create(native_group(name, 3)) for name in "ab")
    pairs = zip(native_members("a", 3), native_members("b", 3), strict=True)
    cluster.create(*(each for pair in pairs for each in pair))
    names = cluster.wait_pods("a", 3, "Running")
    cluster.wait_short("b", 1)
    wait_condition(cluster, first, SCHEDULED, "True")
    wait_condition(cluster, second, SCHEDULED, "False")
    cluster.restart_dibs()
    cluster.finish(*names)
    cluster.wait_pods("b", 3, "Running")
    wait_condition(cluster, second, SCHEDULED, "True")


def test_a_jobs_group_waits_for_one_rack_and_has_its_priority(cluster):
    cluster.add_places(2, labels={"rack": "left"})
    cluster.add_places(2, labels={"rack": "right"})
    urgent = {"priorityClassName": "urgent"}
    cluster.create(priority_class("urgent", 100), native_group("a", 3, topology="rack", **urgent))
    cluster.create(job("a", 3, memory=PLACE, schedulingGroup={"podGroupName": "a"}, **urgent))
    cluster.wait_saying("a", "rack")
    assert cluster.holding() == []
    cluster.add_places(1, labels={"rack": "right"})
    names = cluster.wait_pods("a", 3, "Running")
    assert sorted(map(cluster.node_of, names)) == ["node-3", "node-4", "node-5"]


@pytest.mark.parametrize("lingers", [None, 5])
def test_a_group_that_is_disrupted_only_whole_goes_whole_and_is_marked(cluster, lingers):
    cluster.add_places(3)
    group = cluster.create(native_group("a", 2, disruptionMode={"all": {}}))
    cluster.create(*native_members("a", 3, lingers=lingers))
    names = cluster.wait_pods("a", 3, "Running")
    wait_condition(cluster, group, SCHEDULED, "True")
    cluster.create(job("owed", 1, memory=PLACE, queue="owed"))
    assert wait_condition(cluster, group, DISRUPTED, "True")[SCHEDULED] == "True"
    cluster.wait_gone(*names)
