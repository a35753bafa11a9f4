"""Owners, PodGroups, their kinds and their pods come and go in any order, and no member starts alone."""

import gc
import tracemalloc
from itertools import permutations
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs_core.facts import PodGone, WorkloadChanged
from dibs_core.records import Progress
from dibs_shim.objects.kinds import Presence
from dibs_shim.translate import Translator
from dibs_shim.workloads.readers import builtin, jobset, podgroups
from dibs_shim.workloads.tracker import PATIENCE
from dibs_shim.writes.pod_groups import status_of
from tests.integration.manifests import job, pod
from tests.integration.workloads import kinds, owners, stand_ins
from tests.shim.workloads.scene import Scene, at, pod_of

IN_GROUP = {"labels": {"scheduling.x-k8s.io/pod-group": "g"}, "memory": "1Gi"}
KUEUE = "kueue.x-k8s.io/pod-group-"


@pytest.fixture
def scene():
    return Scene(places=2)


def group(members, **spec):
    return kinds.PLUGINS_GROUP("g", {"minMember": members, **spec})


def set_of(scene, pods, **fields):
    """A JobSet and its first pod."""
    owner = scene.stored(owners.jobset("s", owners.replicated_job("w", pods, **fields)))
    return owner, pod_of(scene.stored(stand_ins.jobs_of(owner)[0]), "p")


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_in_whichever_order_they_are_seen_a_member_does_not_start_alone(scene, order):
    objects = (*set_of(scene, 3, **IN_GROUP), group(1, minResources={"memory": "3Gi"}))
    for index in order:
        scene.put(objects[index])
        assert scene.bound() == []
    assert "2 fit now" in scene.why(objects[1])


def test_a_pod_waits_for_its_owner_for_as_long_as_that_kind_cannot_be_read(scene):
    owner, member = set_of(scene, 3)
    scene.answer(jobset.JOB_SETS, Presence.UNKNOWN)
    scene.put(member)
    scene.wait(600)
    assert "yet to see JobSet s" in scene.why(member)
    scene.answer(jobset.JOB_SETS, Presence.SERVED)
    assert scene.bound() == []
    scene.put(owner)
    assert "2 fit now" in scene.why(member)


def test_a_pod_whose_owner_never_comes_is_an_ordinary_one(scene):
    scene.put(set_of(scene, 3)[1])
    assert (scene.bound(), scene.tracker.due) == ([], scene.now - 1 + PATIENCE)
    scene.wait(PATIENCE)
    assert scene.bound() == ["p"]


def test_a_namesake_that_has_yet_to_go_is_not_the_owner(scene):
    scene.put(set_of(scene, 1)[0], member := set_of(scene, 3)[1])
    assert "yet to see" in scene.why(member)


def test_a_pod_of_an_owner_that_was_last_seen_suspended_does_not_start_alone(scene):
    owner, member = set_of(scene, 3)
    scene.put(owner | {"spec": owner["spec"] | {"suspend": True}}, member)
    assert scene.bound() == []
    scene.put(owner)
    assert scene.roles(member) == {"w": 3}


def test_the_pods_of_a_deleted_owner_do_not_start_singly_before_they_are_collected(scene):
    owner, member = set_of(scene, 3)
    scene.put(owner, member)
    scene.wait(60)
    scene.remove(owner)
    assert scene.bound() == []


@pytest.mark.parametrize("end", ["deleted", "being deleted", "suspended", "no pods come"])
def test_a_set_that_may_be_restarting_keeps_its_workload_without_pods(scene, end):
    owner, member = set_of(scene, 3)
    scene.put(owner, member)
    assert [type(fact) for fact in scene.remove(member)] == [PodGone]
    if end == "deleted":
        scene.remove(owner)
    elif end == "being deleted":
        scene.put(owner | {"metadata": owner["metadata"] | {"deletionTimestamp": at(0)}})
    elif end == "suspended":
        scene.put(owner | {"spec": owner["spec"] | {"suspend": True}})
    else:
        scene.wait(60)
    assert not list(scene.tracker.facts())


def test_a_restart_that_takes_the_pod_group_with_it_is_no_problem(scene):
    owner, member = set_of(scene, 3, **IN_GROUP)
    scene.put(owner, pod_group := group(3), member)
    scene.remove(member)
    (fact,) = scene.remove(pod_group)
    assert (fact.workload.problem, fact.workload.roles[0].count) == (None, 3)


def test_a_group_that_is_scaled_away_is_not_restarting(scene):
    lws = "leaderworkerset.sigs.k8s.io/"
    leaders = [pod("p", labels={lws + "name": "l", lws + "group-index": index}) for index in range(2)]
    scene.put(owner := owners.leader_worker_set("l", replicas=2, size=2), *leaders)
    for leader in leaders:
        scene.remove(leader)
    scene.put(owner | {"spec": owner["spec"] | {"replicas": 1}})
    assert [fact.application for fact in scene.tracker.facts()] == ["l-0~leaderworkerset"]


@pytest.mark.parametrize("presence", [Presence.ABSENT, Presence.FORBIDDEN])
def test_a_pod_group_is_ignored_only_after_a_new_look_for_its_kind(scene, presence):
    scene.answer(podgroups.PLUGINS, presence)
    scene.put(pod("a", **IN_GROUP), pod("own", min_member=5, app="own", **IN_GROUP))
    assert (scene.bound(), scene.notices) == ([], [])
    assert scene.translator.catalog.wanted == {podgroups.PLUGINS}

    scene.answer(podgroups.PLUGINS, presence)
    scene.answer(podgroups.PLUGINS, presence)
    scene.put(pod("b", **IN_GROUP))

    assert scene.bound() == ["a", "b"]
    assert [(each.pod.name, each.reason) for each in scene.notices] == [(n, "PodGroupIgnored") for n in "ab"]
    assert f"podgroups.scheduling.x-k8s.io {presence.value}" in scene.notices[0].message


def test_all_says_why_it_has_no_number(scene):
    scene.answer(builtin.JOBS, Presence.FORBIDDEN)
    scene.put(member := pod_of(scene.stored(job("j", 2, min_member="all")), "p"))
    scene.answer(builtin.JOBS, Presence.FORBIDDEN)
    assert "jobs.batch may not be read by dibs. Set dibs/min-member to a number" in scene.why(member)


def test_two_jobs_of_one_file_fill_one_pod_group(scene):
    first, second = (
        scene.stored(job(n, c, **IN_GROUP), creationTimestamp=at(0)) for n, c in (("a", 1), ("b", 2))
    )
    scene.put(group(3), first, member := pod_of(first, "a"))
    assert scene.bound() == []
    scene.put(second, pod_of(second, "b"))
    scene.wait(60)
    assert (scene.roles(member), scene.bound()) == ({"members": 3}, [])


def test_a_pod_group_is_in_the_end_no_larger_than_its_only_job(scene):
    owner = scene.stored(job("j", 2, **IN_GROUP), creationTimestamp=at(0))
    scene.put(group(3, minResources={"memory": "3Gi"}), owner, pod_of(owner, "a"), pod_of(owner, "b"))
    scene.wait(PATIENCE)
    assert scene.bound() == ["a", "b"]


def test_a_job_that_has_ended_leaves_its_pod_group_to_the_next(scene):
    first, second = scene.stored(job("a", 1, **IN_GROUP)), scene.stored(job("b", 2, **IN_GROUP))
    scene.put(group(2), pod_of(first, "a") | {"status": {"phase": "Succeeded"}}, second)
    scene.put(member := pod_of(second, "b"))
    assert scene.roles(member) == {"members": 2}


@pytest.mark.parametrize(
    ("objects", "fields", "cause"),
    [
        ([], IN_GROUP, "WaitingForMembers: The pod names PodGroup g, which does not exist"),
        ([group(50_001)], IN_GROUP, "50,001 members, and the limit for a gang is 50,000"),
        ([group(1, minResources={"cpu": "-1"})], IN_GROUP, "in minResources, cpu '-1' is negative"),
        ([], {"labels": {KUEUE + "name": "g"}}, f"{KUEUE}total-count must be its number of pods"),
        ([], {"min_member": "all"}, "the pod has no owner"),
        ([], {"min_member": "every"}, "'every' is not a number of pods, nor all"),
    ],
)
def test_a_mistake_keeps_its_pod_waiting_and_blocks_no_one(scene, objects, fields, cause):
    scene.put(*objects, member := pod("p", **fields), pod("other"))
    assert cause in scene.why(member)
    assert scene.bound() == ["other"]


@pytest.mark.parametrize(
    ("roles", "cause"),
    [
        ([owners.replicated_job("w", 10**6, jobs=10**6)], "runs 1,000,000,000,000 pods at once"),
        ([owners.replicated_job(f"w{n}", 1) for n in range(1000)], "more than 100 roles"),
    ],
)
def test_an_owner_beyond_the_limits_is_no_gang(scene, roles, cause):
    owner = scene.stored(owners.jobset("s", *roles))
    member = pod("p", labels={"jobset.sigs.k8s.io/jobset-name": "s"})
    scene.put(owner, member)
    assert cause in scene.why(member)


def test_a_kind_is_wanted_only_by_a_pod_that_it_can_say_something_about():
    scene = Scene()
    for kind in builtin.KINDS:
        scene.answer(kind, Presence.UNKNOWN)
    wanted = scene.translator.catalog.wanted
    scene.put(pod_of(scene.stored(job("j", 1, schedulerName="other", nodeName="n0")), "foreign"))
    scene.put(pod_of(scene.stored(owners.replicated("StatefulSet", "s", 1)), "single"))
    assert not wanted
    scene.put(pod_of(scene.stored(job("j", 1)), "ours"))
    assert wanted == {builtin.JOBS}
    assert Translator(["volcano"], False).catalog.wanted == {podgroups.VOLCANO}


def test_a_plain_jobs_progress_is_no_news(scene):
    owner = scene.stored(job("j", 4))
    scene.put(owner, pod_of(owner, "p"))
    assert scene.put(owner | {"status": {"succeeded": 1}}) == scene.remove(owner) == []


def test_changes_to_the_many_jobs_of_one_application_are_gathered(scene):
    owner = scene.stored(owners.jobset("s", owners.replicated_job("w", 1, jobs=200)))
    jobs = [scene.stored(each) for each in stand_ins.jobs_of(owner)]
    scene.put(owner, *(pod_of(each, each["metadata"]["name"]) for each in jobs))
    timed = {"status": {"startTime": at(0)}}
    assert not scene.put(*(j | timed | {"spec": j["spec"] | {"activeDeadlineSeconds": 9}} for j in jobs))
    (fact,) = scene.translator.review(1)
    assert len(fact.workload.deadlines) == 200


def test_a_new_core_is_told_the_workloads(scene):
    owner, member = set_of(scene, 3)
    told = [fact for fact in scene.put(owner, member) if isinstance(fact, WorkloadChanged)]
    assert (
        [fact for fact in scene.translator.surroundings() if isinstance(fact, WorkloadChanged)] == told != []
    )


def cast(scene):
    """Objects that bear on each other, some in two states."""
    owner, member = set_of(scene, 3, **IN_GROUP)
    plain = scene.stored(job("j", 2, **IN_GROUP))
    worker, pod_group = scene.stored(pod_of(plain, "w")), scene.stored(group(2))
    return [
        *(owner, owner | {"spec": owner["spec"] | {"suspend": True}}),
        *(scene.stored(member), member | {"status": {"phase": "Failed"}}),
        *(plain, plain | {"status": {"succeeded": 1}}),
        *(worker, worker | {"metadata": worker["metadata"] | {"annotations": {"dibs/min-member": "all"}}}),
        *(pod_group, pod_group | {"spec": {"minMember": 5}}),
        scene.stored(pod("bare", **IN_GROUP)),
    ]


@given(
    st.lists(st.tuples(st.integers(0, 10), st.sampled_from(["put", "put", "remove", "wait"])), max_size=25)
)
def test_what_is_told_in_the_end_follows_from_the_objects_alone(steps):
    scene, restarted, present, told = Scene(places=0), Scene(places=0), {}, {}
    objects = cast(scene)
    scene.core = SimpleNamespace(
        apply=lambda fact: (
            isinstance(fact, WorkloadChanged) and told.update({fact.application: fact.workload})
        )
    )
    for index, step in steps:
        item = objects[index]
        if step == "put":
            present[item["metadata"]["uid"]] = item
            scene.put(item)
        elif step == "remove":
            present.pop(item["metadata"]["uid"], None)
            scene.remove(item)
        else:
            scene.wait(index)
    restarted.put(*present.values())
    for each in (scene, restarted):
        each.wait(60)
    expected = {fact.application: fact.workload for fact in restarted.tracker.facts()}
    assert {key: workload for key, workload in told.items() if workload} == expected


def test_nothing_is_left_when_all_is_gone(scene):
    owner, member = set_of(scene, 3, **IN_GROUP)
    objects = [member, owner, group(3), pod("p", annotations={"scheduling.k8s.io/group-name": "v"})]
    scene.answer(podgroups.VOLCANO, Presence.ABSENT)
    scene.put(*objects)
    moved = member | {"metadata": member["metadata"] | {"annotations": {"yunikorn.apache.org/app-id": "new"}}}
    facts = [type(fact).__name__ for fact in scene.put(moved)]
    assert facts == ["WorkloadChanged", "PodChanged"]
    for each in objects:
        scene.remove(each)
    scene.wait(60)
    kept = {name: value for name, value in vars(scene.tracker).items() if isinstance(value, dict | list)}
    assert not any(kept.pop("_doubting").values())
    assert not any(kept.values())


@pytest.mark.parametrize(("status", "most"), [({}, 700), ({"succeeded": 2}, 50)], ids=["running", "ended"])
def test_another_schedulers_job_takes_few_bytes(scene, status, most):
    def put(first):
        for number in range(first, first + 1000):
            scene.put(job(f"job-{number}", 2, schedulerName="other", cpu=number) | {"status": status})
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = put(0), put(1000)
    finally:
        tracemalloc.stop()
    assert (after - before) / 1000 < most


@pytest.mark.parametrize(
    ("progress", "plugins", "volcano"),
    [
        ({"members": 3, "pending": 2}, "Pending", "Inqueue"),
        ({"members": 3, "admitted": True, "bound": 1}, "Scheduling", "Inqueue"),
        ({"members": 3, "admitted": True, "bound": 3, "pending": 1}, "Running", "Running"),
        ({"members": 3, "admitted": True, "bound": 1, "succeeded": 1}, "Running", "Running"),
        ({"succeeded": 3, "failed": 4}, "Finished", "Completed"),
        ({"succeeded": 2, "failed": 1}, "Failed", "Completed"),
    ],
)
def test_a_pod_groups_phase(progress, plugins, volcano):
    apps = [Progress(0, False, 0, 0, 0, 0, None)._replace(**progress)]
    assert (status_of(False, 3, apps).phase, status_of(True, 3, apps).phase) == (plugins, volcano)
