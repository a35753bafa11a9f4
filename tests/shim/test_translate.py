import pytest

from dibs_core.decisions import Notice
from dibs_core.facts import NodeGone, PodChanged, PodGone, RulesChanged
from dibs_core.records import Outcome
from dibs_shim.objects.kinds import NODES, PODS
from tests.integration.manifests import YK, claim, group, node, pod, priority_class
from tests.shim.world import World, api_object, owned

NOON = "1970-01-01T12:00:00Z"


@pytest.fixture
def world():
    return World()


def changed(manifest, **sections):
    return manifest | {name: manifest.get(name, {}) | fields for name, fields in sections.items()}


def test_changes_that_the_core_does_not_read_are_no_news(world):
    machine, member, disk = node("a"), pod("p", nodeName="a", min_member=2), claim("c", "ebs")
    assert len(world.put(machine, member, disk)) == 3
    assert not world.put(
        changed(
            machine, status={"conditions": [machine["status"]["conditions"][0] | {"lastHeartbeatTime": NOON}]}
        ),
        changed(member, status={"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}),
        changed(disk, metadata={"resourceVersion": "9"}),
    )


def test_a_change_to_only_what_placeholders_carry_is_news(world):
    first = pod("p", groups=[group("w", 2)])
    world.put(first)
    second = pod("p", groups=[group("w", 2, labels={"a": "b"})])
    assert world.put(changed(second, metadata={"uid": first["metadata"]["uid"]}))


@pytest.mark.parametrize(
    "manifest",
    [
        pod("p", schedulingGates=[{"name": "wait"}]),
        pod("p", schedulerName="other"),
        changed(pod("p", schedulerName="other", nodeName="a"), status={"phase": "Succeeded"}),
        changed(pod("p"), metadata={"deletionTimestamp": NOON}),
    ],
)
def test_pods_that_neither_take_nor_want_room_are_not_told(world, manifest):
    assert world.put(manifest) == world.remove(manifest) == []


def test_another_schedulers_pod_takes_room_until_it_finishes(world):
    manifest = pod("p", schedulerName="other", nodeName="a", cpu=1, min_member="junk")
    record = world.read(manifest)
    assert (record.application, record.problem, record.shape.size["cpu"]) == (None, None, 1000)
    assert world.put(changed(manifest, status={"phase": "Failed"})) == [PodGone(record.uid)]


def disruption(reason, status="True"):
    return {"conditions": [{"type": "DisruptionTarget", "status": status, "reason": reason}]}


def ended(*times):
    statuses = [{"state": {"terminated": {"finishedAt": time}}} for time in times]
    return {"phase": "Succeeded", "containerStatuses": statuses}


@pytest.mark.parametrize(
    ("sections", "field", "value"),
    [
        ({"spec": {"activeDeadlineSeconds": 100}}, "runs_at_most", 132),
        ({"spec": {"activeDeadlineSeconds": 100, "terminationGracePeriodSeconds": 0}}, "runs_at_most", 102),
        ({}, "runs_at_most", None),
        ({"spec": {"restartPolicy": "Always"}}, "finite", False),
        ({"spec": {"preemptionPolicy": "Never"}}, "preempts", False),
        ({"status": {"reason": "DeadlineExceeded"}}, "expelled", True),
        ({"status": disruption("PreemptionByScheduler")}, "expelled", True),
        ({"status": disruption("PreemptionByScheduler", "False")}, "expelled", False),
        ({"status": disruption("EvictionByEvictionAPI")}, "expelled", False),
        ({"status": {"startTime": NOON}}, "started", 43200),
        ({"status": ended(NOON, "1970-01-01T00:00:00Z", None)}, "finished", 43200),
        ({"status": ended()}, "outcome", Outcome.SUCCEEDED),
        ({"metadata": {"deletionTimestamp": NOON}}, "leaves_by", 43200),
        (
            {"metadata": {"annotations": {"dibs/admitted-at": "1970-01-01T12:00:00.5Z"}}},
            "admitted_at",
            43200.5,
        ),
        ({"metadata": {"annotations": {"dibs/admitted-at": "yesterday"}}}, "admitted_at", None),
        (
            {
                "metadata": {
                    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "controller": True}]
                }
            },
            "daemon",
            True,
        ),
        ({"metadata": {"ownerReferences": [{"kind": "Job"}]}}, "typical", False),
        ({"spec": {"resourceClaims": [{"name": "gpu"}]}}, "problem", None),
    ],
)
def test_what_is_read_of_a_bound_pod(world, sections, field, value):
    assert getattr(world.read(changed(pod("p", nodeName="a"), **sections)), field) == value


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"labels": {"pod-group.scheduling.sigs.k8s.io": "train"}}, "sigs.k8s.io: train"),
        ({"annotations": {"pod-group-name": "train"}}, "pod-group-name: train"),
        ({"workloadRef": {"name": "train", "podGroup": "workers"}}, "spec.workloadRef: train"),
    ],
)
def test_another_schedulers_pod_group_is_warned_of_once(world, fields, named):
    manifest = pod("p", **fields)
    _, notice = world.put(manifest)
    assert isinstance(notice, Notice)
    assert notice.warning
    assert notice.reason == "PodGroupIgnored"
    assert named in notice.message
    later = world.put(changed(manifest, spec={"priority": 1}), pod("q", min_member=2, **fields))
    assert list(map(type, later)) == [PodChanged, PodChanged]


def test_a_priority_class_spares_the_pods_that_do_not_say_otherwise(world):
    silent = world.pod(priorityClassName="vip")
    world.pod(priorityClassName="vip", annotations={YK + "allow-preemption": "true"})
    vip = changed(priority_class("vip", 1), metadata={"annotations": {YK + "allow-preemption": "false"}})
    assert [(fact.pod.uid, fact.pod.evict_last) for fact in world.put(vip)] == [(silent.uid, True)]
    assert world.pod(priorityClassName="vip").evict_last
    assert [fact.pod.evict_last for fact in world.remove(vip)] == [False, False]


def test_the_late_removal_of_an_object_spares_its_successor(world):
    first, second = node("a"), node("a")
    world.put(first, second)
    assert world.remove(first) == []
    assert world.remove(second) == [NodeGone("a")]


def test_a_namespaces_new_labels_wake_the_rules(world):
    namespace = api_object("Namespace", "ml")
    world.put(namespace)
    assert world.put(changed(namespace, metadata={"labels": {"team": "a"}})) == [RulesChanged()]


@pytest.mark.parametrize(
    ("spec", "told"),
    [
        ({"nodeName": "a"}, [("a", False)]),
        ({"schedulerName": "dibs"}, [(None, True)]),
        ({"schedulerName": "other"}, []),
        ("junk", []),
    ],
)
def test_an_unreadable_pod_closes_its_node_or_waits(world, spec, told):
    facts = world.translator.unreadable(PODS, {"metadata": {"uid": "u", "name": "p"}, "spec": spec})
    assert [(fact.pod.node, bool(fact.pod.application)) for fact in facts if fact.pod.problem] == told
    assert len(world.translator.removed(PODS, "u")) == len(told)


def test_the_pods_of_an_indexed_job_share_their_template_and_keep_their_labels(world):
    labels = [{"job-name": "train", "index": index} for index in "01"]
    first, second = (
        world.read(owned(pod(f"p{each['index']}", labels=each), "Job", "train")) for each in labels
    )

    assert first.template is second.template
    assert [first.traits.labels, second.traits.labels] == labels
    assert (first.traits.labels.get("index"), first.traits.labels.get("other")) == ("0", None)
    assert "other" not in first.traits.labels


def test_a_bound_pod_of_unknown_size_closes_its_node(world):
    assert "memory" in world.pod(schedulerName="other", nodeName="a", memory="1e99").problem.message


def test_an_unreadable_node_takes_no_new_pods(world):
    world.add_node("a")
    [fact] = world.translator.unreadable(NODES, {"metadata": {"name": "a"}})
    assert world.rules.static_filter(world.pod().shape.selector, fact.node)


@pytest.mark.parametrize(
    ("metadata", "told"),
    [
        ({"annotations": {"dibs/min-members": "2"}}, "ignores the annotation dibs/min-members"),
        ({"labels": {"dibs/min-member": "2"}}, "Make it an annotation"),
    ],
)
def test_a_setting_that_dibs_does_not_read_is_warned_of(world, metadata, told):
    _, notice = world.put(pod("p", **metadata))
    assert (notice.reason, told in notice.message) == ("SettingIgnored", True)


def test_a_share_of_a_gpu_that_is_asked_for_in_kais_way_is_warned_of(world):
    _, notice = world.put(pod("p", annotations={"gpu-fraction": "0.5"}))
    assert (notice.reason, notice.warning) == ("SettingIgnored", True)
    assert "gpu-fraction" in notice.message and "resource claim" in notice.message
