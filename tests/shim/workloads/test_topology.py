"""The annotations and the operators that keep pods near each other, with the real node rules."""

from collections import Counter

import pytest

from dibs_core.decisions import Bind
from dibs_core.records import Slicing
from dibs_core.scheduler import Scheduler
from dibs_shim import queuefile
from tests.integration.manifests import job, node, pod, queue, queue_file
from tests.integration.workloads.owners import leader_worker_set
from tests.shim.workloads.scene import Scene, pod_of

KUEUE, LWS = "kueue.x-k8s.io/podset-", "leaderworkerset.sigs.k8s.io/"
INDEX = "batch.kubernetes.io/job-completion-index"


class Racks(Scene):
    """No queue infers gangs. Placeholders are never made, so members take their slots at once."""

    def __init__(self, *places):
        super().__init__(places=0)
        self.core = Scheduler(queuefile.parse(queue_file(queue("default")).encode(), "q").config, self.rules)
        self.racks = {}
        for number, count in enumerate(places):
            self.add_rack(f"r{number}", count)

    def add_rack(self, rack, places):
        self.put(*(node(f"{rack}-{at}", memory="1Gi", labels={"rack": rack}) for at in range(places)))

    def run(self):
        for _ in range(8):
            self.wait(5)
            for call in self.core.decide(self.now):
                if isinstance(call, Bind):
                    self.racks[call.pod.name] = call.node.partition("-")[0]
        assert self.core.audit() == []

    def start_job(self, count, annotations, order=None):
        owner = self.stored(job("j", count, memory="1Gi", queue="root.default", annotations=annotations))
        members = [pod_of(owner, f"j-{index}", {INDEX: str(index)}) for index in order or range(count)]
        self.put(owner, *members)
        self.run()


@pytest.mark.parametrize(
    "key",
    ["dibs/topology", "dibs/preferred-topology", KUEUE + "required-topology", KUEUE + "preferred-topology"],
)
def test_pods_that_are_no_gang_keep_their_topology(key):
    scene = Racks(2, 4, 3)
    scene.start_job(3, {key: "rack"})
    assert Counter(scene.racks.values()) == {"r2": 3}
    assert scene.notices == []


@pytest.mark.parametrize(("more", "started"), [({}, 3), ({"dibs/min-member": "all"}, 0)])
def test_a_topology_alone_does_not_make_pods_wait_for_each_other(more, started):
    scene = Racks(2, 3)
    scene.start_job(4, {KUEUE + "required-topology": "rack", **more})
    assert list(scene.racks.values()) == ["r1"] * started


@pytest.mark.parametrize("gang", [{}, {"dibs/min-member": "all"}])
@pytest.mark.parametrize(
    "keys",
    [("dibs/slice-topology", "dibs/slice-size"), (KUEUE + "slice-required-topology", KUEUE + "slice-size")],
)
def test_a_job_is_sliced_by_its_index(keys, gang):
    scene = Racks(1, 3, 3)
    scene.start_job(4, dict(zip(keys, ("rack", "2"), strict=True)) | gang, order=[0, 2, 3, 1])
    first, second, third, fourth = (scene.racks[f"j-{index}"] for index in range(4))
    assert first == second != third == fourth


@pytest.mark.parametrize(
    ("annotations", "cause"),
    [
        ({"dibs/slice-size": "2"}, "dibs/slice-size is invalid: it needs dibs/slice-topology"),
        ({"dibs/slice-topology": "rack"}, "dibs/slice-topology is invalid: it needs dibs/slice-size"),
        ({"dibs/slice-topology": "rack", "dibs/slice-size": "0"}, "'0' is not a number of pods above 0"),
        ({KUEUE + "required-topology": "a b"}, "podset-required-topology is invalid: 'a b' is not the key"),
    ],
)
def test_a_mistake_keeps_the_pod_pending_and_is_named(annotations, cause):
    scene = Racks(1)
    scene.put(waiting := pod("p", queue="root.default", annotations=annotations))
    assert cause in scene.why(waiting)


def lws_pod(group, index, size=4, subgroup=2, **annotations):
    """As the operator's webhook leaves it."""
    key = f"{group}-{max(0, index - size % subgroup) // subgroup}"
    label = {"key": LWS + "subgroup-key"}

    def term(*expressions):
        selected = {"labelSelector": {"matchExpressions": list(expressions)}, "topologyKey": "rack"}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [selected]}

    labels = {"name": "l", "group-index": group, "worker-index": index, "subgroup-key": key}
    annotations |= {"size": size, "subgroup-size": subgroup, "subgroup-exclusive-topology": "rack"}
    return pod(
        f"l-{group}-{index}",
        memory="1Gi",
        queue="root.default",
        labels={LWS + name: str(value) for name, value in labels.items()},
        annotations={LWS + name: str(value) for name, value in annotations.items()}
        | {"dibs/min-member": "all"},
        affinity={
            "podAffinity": term(label | {"operator": "In", "values": [key]}),
            "podAntiAffinity": term(
                label | {"operator": "Exists"}, label | {"operator": "NotIn", "values": [key]}
            ),
        },
    )


def with_a_set(*places, size=4):
    scene = Racks(*places)
    scene.put(leader_worker_set("l", 2, size, memory="1Gi"))
    return scene


@pytest.mark.parametrize("places", [(3, 1), (4,)])
def test_a_group_whose_subgroups_do_not_fit_takes_nothing(places):
    scene = with_a_set(*places)
    scene.put(leader := lws_pod(0, 0))
    scene.run()
    assert "each slice of 2 in a rack of its own; 2 fit now" in scene.why(leader)
    scene.put(*(lws_pod(0, index) for index in (1, 2, 3)))
    scene.run()
    assert scene.racks == {}
    scene.add_rack("new", 2)
    scene.run()
    assert sorted(Counter(scene.racks.values()).values()) == [2, 2]


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 1, 2), (2, 3, 1)])
def test_workers_that_come_late_find_room_with_their_subgroups(order):
    scene = with_a_set(4, 1, 4, 5, 5)
    for group in (0, 1):
        for index in (0, *order):
            scene.put(lws_pod(group, index))
            scene.run()
    assert sorted(Counter(scene.racks.values()).values()) == [2, 2, 2, 2]


def test_a_leader_that_is_one_too_many_joins_the_first_subgroup():
    scene = with_a_set(2, 3, size=5)
    for index in (0, 4, 1, 3, 2):
        scene.put(lws_pod(0, index, size=5))
        scene.run()
    assert [scene.racks[f"l-0-{index}"] for index in range(5)] == ["r1", "r1", "r1", "r0", "r0"]


def test_a_leader_that_is_excluded_is_in_no_slice():
    scene = with_a_set(size=5)
    scene.put(leader := lws_pod(0, 0, size=5, **{"subgroup-policy-type": "LeaderExcluded"}))
    read = scene.translator.pods[leader["metadata"]["uid"]]
    assert (read.index, read.gang.slicing) == (-1, Slicing("rack", 2, gang_wide=True, lead=1, apart=True))
