"""Kubernetes' own PodGroup. A server before 1.37 drops the pods' field, so these tests use none."""

import pytest

from dibs_core.decisions import Evict
from dibs_core.records import Progress
from dibs_core.scheduler import Scheduler
from dibs_shim import queuefile
from dibs_shim.objects.kinds import Presence
from dibs_shim.workloads.readers.interface import Condition
from dibs_shim.workloads.readers.podgroups import NATIVE, NativeStatus
from dibs_shim.writes.pod_groups import conditions_due
from tests.integration.manifests import node, pod, queue, queue_file
from tests.integration.workloads.native import native_group, native_members
from tests.shim.workloads.scene import Scene


def test_of_two_groups_of_three_on_four_places_one_starts_and_is_in_lockstep():
    scene = Scene()
    first, second = native_members("a", 3), native_members("b", 3)
    scene.put(native_group("a", 3), native_group("b", 3))
    scene.put(*(each for pair in zip(first, second, strict=True) for each in pair))
    assert scene.bound() == ["a-0", "a-1", "a-2"]
    assert scene.workload(first[0]).lockstep
    assert scene.notices == []


def test_pods_wait_for_their_group_and_start_when_its_count_is_lowered():
    scene = Scene(places=2)
    scene.put(*(members := native_members("a", 3)))
    assert "PodGroup a, which does not exist" in scene.why(members[0])
    scene.put(group := native_group("a", 3))
    assert scene.bound() == []
    group["spec"]["schedulingPolicy"]["gang"]["minCount"] = 2
    scene.put(group)
    assert len(scene.bound()) == 2


def test_a_basic_group_is_no_gang():
    scene = Scene(places=2)
    scene.put(native_group("a"), *native_members("a", 3))
    assert len(scene.bound()) == 2


@pytest.mark.parametrize(("least", "started"), [(3, 0), (2, 2), (None, 2)])
def test_a_group_stays_in_one_domain(least, started):
    scene = Scene(places=0)
    scene.put(*(node(f"n{index}", memory="2Gi", labels={"rack": f"r{index}"}) for index in range(2)))
    scene.put(native_group("a", least, topology="rack"), *native_members("a", 3))
    assert len(scene.bound()) == started


@pytest.mark.parametrize(("own", "started"), [(0, 0), (100, 2)])
def test_the_pods_must_have_their_groups_priority(own, started):
    scene = Scene()
    scene.put(native_group("a", 2, priority=100), *(members := native_members("a", 2, priority=own)))
    assert len(scene.bound()) == started
    assert started or "has priority 100, but one of its pods has 0" in scene.why(members[0])


@pytest.mark.parametrize(("mode", "evicted"), [("single", 1), ("all", 4)])
def test_the_disruption_mode_says_whether_pods_beyond_the_gang_are_evicted_alone(mode, evicted):
    scene = Scene(places=0)
    queues = queue_file(queue("default"), queue("owed", guaranteed={"memory": "1Gi"}))
    scene.core = Scheduler(queuefile.parse(queues.encode(), "queues.yaml").config, scene.rules)
    scene.put(node("n", memory="4Gi"), native_group("a", 2, disruptionMode={mode: {}}))
    scene.put(*(members := native_members("a", 4)))
    assert len(scene.bound()) == 4
    scene.put(*(each | {"spec": each["spec"] | {"nodeName": "n"}} for each in members))
    scene.put(pod("owed", memory="1Gi", queue="owed"))
    decisions = []
    for _ in range(10):
        scene.wait(5)
        decisions += scene.core.decide(scene.now)
    sets = (pods for each in decisions if isinstance(each, Evict) for pods in each.victims)
    assert len({gone.name for pods in sets for gone in pods}) == evicted
    assert scene.core.progress("ml", "a~podgroup").preempted is (mode == "all")


def test_a_pod_is_told_if_the_cluster_does_not_serve_the_kind():
    scene = Scene()
    scene.answer(NATIVE, Presence.ABSENT)
    scene.put(*native_members("a", 1))
    scene.answer(NATIVE, Presence.ABSENT)
    assert scene.bound() == ["a-0"]
    assert [notice.reason for notice in scene.notices] == ["PodGroupIgnored"]


SCHEDULED, DISRUPTED = "PodGroupInitiallyScheduled", "DisruptionTarget"


@pytest.mark.parametrize(
    ("said", "progress", "due"),
    [
        ({}, {"pending": 2}, {SCHEDULED: "False"}),
        ({SCHEDULED: "False"}, {"pending": 1, "bound": 1, "admitted": True}, {}),
        ({SCHEDULED: "False"}, {"bound": 2}, {SCHEDULED: "True"}),
        ({SCHEDULED: "True"}, {"pending": 2}, {}),
        ({SCHEDULED: "True"}, {"bound": 2, "preempted": True}, {DISRUPTED: "True"}),
        ({SCHEDULED: "True", DISRUPTED: "True"}, {"pending": 2}, {}),
        ({SCHEDULED: "True", DISRUPTED: "True"}, {"bound": 2}, {DISRUPTED: "False"}),
    ],
)
def test_the_conditions(said, progress, due):
    shown = NativeStatus(tuple(Condition(kind, status) for kind, status in said.items()))
    apps = [Progress(2, False, 0, 0, 0, 0, None)._replace(**progress)]
    assert {each.type: each.status for each in conditions_due(shown, apps)} == due
