"""Gangs that follow from an owner, a PodGroup or `dibs/min-member`, whose sizes no one wrote."""

from dataclasses import replace

import pytest

from dibs_core.decisions import Bind, CreatePlaceholder, DeletePlaceholder
from dibs_core.records import Outcome, Pod, Problem, Reason, Source
from dibs_core.resources import Resources
from tests.core.builders import Work, config, gang, pods, queue, shape
from tests.core.cluster import Job
from tests.core.owners import INFERRING, Owner, role

ONE, TWO = shape(cpu=1), shape(cpu=2)


@pytest.fixture
def cluster(cluster):
    cluster.reconfigure(INFERRING)
    return cluster


def restart_changes_nothing(cluster):
    before = len(cluster.decided)
    cluster.restart()
    cluster.advance(2)
    assert not [
        d for d in cluster.decided[before:] if isinstance(d, Bind | CreatePlaceholder | DeletePlaceholder)
    ]


def pod_group(cluster, members, *roles, cpu=0, **said):
    total = Resources({"cpu": 1000 * cpu})
    return Owner(cluster, *roles, source=Source.POD_GROUP, min_member=members, min_resources=total, **said)


def test_inferred_gangs_start_whole_only_where_the_queue_says_so(cluster):
    cluster.reconfigure(config())
    cluster.add_nodes(4, cpu=1)
    blocker = cluster.submit(pods(2, cpu=1))
    first, second = Owner(cluster, role("w", 3, cpu=1)), Owner(cluster, role("w", 3, cpu=1))
    first.make("w", 3)
    assert first.placed == 2

    second.make("w", 3)
    cluster.reconfigure(INFERRING)
    cluster.finish(blocker)
    assert (first.placed, second.placed) == (3, 0)

    cluster.reconfigure(config())
    assert second.placed == 1


def test_min_member_of_zero_opts_out(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 3, cpu=1), source=Source.MIN_MEMBER, inferable=True)
    job.make("w", 3)
    assert job.placed == 2


def test_role_that_comes_after_another_runs_is_held_at_its_templates_size(cluster):
    cluster.add_nodes(2, cpu=3)
    groups = [Owner(cluster, role("leader", 1, cpu=1), role("worker", 1, cpu=2)) for _ in range(3)]
    for each in groups:
        each.make("leader")
    cluster.advance(1)
    assert [(each.placed, each.held) for each in groups] == [(1, 1), (1, 1), (0, 0)]
    assert groups[0].placeholders[0].shape.size == TWO.size
    restart_changes_nothing(cluster)

    groups[0].make("worker")
    assert (groups[0].placed, groups[0].held) == (2, 0)


@pytest.mark.parametrize("mismatch", ["reject", "release"])
@pytest.mark.parametrize("roles", [(), (role("master", 1, cpu=1), role("worker", 1, cpu=1))])
def test_size_that_no_one_wrote_is_not_enforced(cluster, mismatch, roles):
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": mismatch}))
    cluster.add_nodes(1, cpu=3)
    job = Owner(cluster, *roles, source=Source.MIN_MEMBER, count=2)
    job.make("master", size=ONE)
    cluster.advance(1)
    job.make("worker", size=TWO)
    assert (job.placed, job.placeholders, cluster.usage()["cpu"]) == (2, [], 3000)
    assert not cluster.notices("PlaceholderMismatch") + cluster.notices("SettingIgnored")


def test_members_of_a_role_that_turns_out_larger_start_together(cluster):
    cluster.add_nodes(1, cpu=5)
    other = cluster.submit(pods(1, cpu=1))
    job = Owner(cluster, role("leader", 1, cpu=1), role("worker", 2))
    job.make("leader")
    cluster.advance(1)
    job.make("worker", 2, TWO)
    assert job.placed == 1

    cluster.finish(other)
    assert job.placed == 3


def test_role_without_a_template_takes_the_constraints_of_its_own_first_pod(cluster):
    cluster.add_nodes(1, {"kind": "small"}, cpu=1)
    cluster.add_nodes(2, {"kind": "gpu"}, cpu=1)
    job = Owner(cluster, role("leader", 1), role("worker", 2))
    job.make("leader", size=shape({"kind": "small"}, cpu=1))
    job.make("worker", size=shape({"kind": "gpu"}, cpu=1))
    cluster.advance(1)
    assert (job.placed, job.held) == (2, 1)


def test_lost_members_slot_keeps_that_members_size(cluster):
    cluster.add_nodes(1, cpu=4)
    job = Owner(cluster, source=Source.MIN_MEMBER, count=3)
    job.make(number=2, size=ONE)
    (large,) = job.make(size=TWO)
    other = cluster.submit(pods(1, cpu=1))
    cluster.delete(large)
    cluster.advance(1)
    assert ([pod.shape.size for pod in job.placeholders], other.placed) == ([TWO.size], 0)


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(("old", "new"), [(1, 2), (2, 1)])
def test_rollout_that_replaces_one_pod_at_a_time_with_another_size_finishes(cluster, known, old, new):
    cluster.add_nodes(3, cpu=2)
    job = Owner(cluster, *[role("w", 3, cpu=old)] * known, source=Source.MIN_MEMBER, count=3)
    made = job.make("w", 3, shape(cpu=old), finite=False)
    if known:
        job.set_role(role("w", 3, cpu=new))
    for pod in reversed(made):
        cluster.terminate(pod)
        cluster.advance(31)
        job.make("w", size=shape(cpu=new), finite=False)
        assert job.placed == 3
    assert (cluster.usage()["cpu"], job.placeholders) == (3000 * new, [])


@pytest.mark.parametrize("source", [Source.MIN_MEMBER, Source.ALL])
def test_rollout_that_surges_needs_one_spare_place(cluster, source):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("w", 2, cpu=1), source=source, count=2)
    for pod in job.make("w", 2, finite=False):
        job.make("w", finite=False, controller="new")
        cluster.advance(31)
        assert (job.placed, job.placeholders) == (3, [])
        cluster.terminate(pod)
    cluster.advance(31)
    assert cluster.usage()["cpu"] == 2000


@pytest.mark.parametrize("beside", [0, 1])
def test_roles_that_follow_anothers_end_are_a_later_gang(cluster, beside):
    """With a role that runs beside both stages, the application does not end between them."""
    cluster.add_nodes(2 + beside, cpu=1)
    job = Owner(cluster, role("init", 1, cpu=1), role("w", 3, ["init"], cpu=1), role("log", beside, cpu=1))
    job.make("log", beside)
    (init,) = job.make("init")
    cluster.advance(1)
    assert (job.placed, job.placeholders) == (1 + beside, [])

    cluster.finish(init)
    job.make("w", 3, controller="workers")
    cluster.advance(1)
    assert (job.placed, job.wait.reason) == (beside, Reason.UNSCHEDULABLE)
    assert "3 x (cpu 1); 2 fit now" in job.wait.message
    restart_changes_nothing(cluster)

    cluster.add_nodes(1, cpu=1)
    assert job.placed == 3 + beside


def test_later_gang_keeps_no_room_for_a_role_that_is_over(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("init", 1, cpu=1), role("side", 1, cpu=1), role("w", 2, ["init"], cpu=1))
    cluster.finish(*job.make("init") + job.make("side"))
    job.make("w", 2, controller="workers")
    assert job.placed == 2


def test_later_gang_holds_room_for_its_own_timeout(cluster):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("init", 1, cpu=1), role("log", 1, cpu=1), role("w", 2, ["init"], cpu=1))
    (init, _) = job.make("init") + job.make("log")
    cluster.advance(2000)
    cluster.finish(init)
    job.make("w")
    cluster.advance(800)
    restart_changes_nothing(cluster)
    assert (job.placed, job.held) == (2, 1)


@pytest.mark.parametrize("source", [Source.MIN_MEMBER, Source.ALL])
@pytest.mark.parametrize("news_first", [True, False])
def test_owner_that_shrinks_frees_its_slots_at_once(cluster, source, news_first):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("w", 3, cpu=1), source=source, count=3)
    made = job.make("w", 3)
    other = cluster.submit(pods(2, cpu=1))
    steps = [lambda: job.scale("w", 1), lambda: cluster.delete(made[0], made[2])]
    for step in steps if news_first else reversed(steps):
        step()
        cluster.advance(1)
    assert (job.placed, job.placeholders, other.placed) == (1, [], 2)
    restart_changes_nothing(cluster)


def test_waiting_gang_starts_when_its_owner_shrinks_to_fit(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 5, cpu=1))
    job.make("w")
    cluster.advance(1)
    job.scale("w", 2)
    cluster.advance(2)
    assert (job.placed, len(job.placeholders), job.held) == (1, 1, 1)


def test_what_an_owner_adds_starts_whole_and_passes_no_head(cluster):
    cluster.add_nodes(5, cpu=1)
    other = cluster.submit(pods(2, cpu=1).having(runs_at_most=100))
    job = Owner(cluster, role("w", 1, cpu=1), source=Source.ALL, fields={"finite": False})
    job.make("w")
    head = cluster.submit(gang(4, cpu=1).having(priority=1))
    job.scale("w", 3)
    job.make("w", 2)
    cluster.advance(1)
    assert (job.placed, job.wait.ahead) == (1, f"team/{head.name}")
    restart_changes_nothing(cluster)

    cluster.finish(other)
    late = cluster.submit(pods(3, cpu=1).having(priority=1))
    cluster.finish(head)
    assert (job.placed, late.placed) == (1, 3)
    cluster.finish(late)
    assert job.placed == 3


def test_pods_that_come_just_before_the_news_of_growth_do_not_start_singly(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 1, cpu=1), source=Source.ALL)
    job.make("w")
    job.make("w", 2)
    job.scale("w", 3)
    cluster.advance(10)
    assert job.placed == 1


def test_job_that_works_through_its_completions_starts_its_last_wave_whole(cluster):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("w", 3, cpu=1), source=Source.ALL, remaining=True)
    job.make("w", 3)
    other = cluster.submit(pods(2, cpu=1))
    cluster.finish(job)
    job.scale("w", 2)
    job.make("w", 2)
    assert (job.placed, other.placed) == (0, 2)

    cluster.finish(other)
    cluster.finish(job.pods[0])
    job.scale("w", 1)
    cluster.advance(1)
    restart_changes_nothing(cluster)
    assert cluster.usage()["cpu"] == 1000


def test_owner_that_makes_its_pods_anew_keeps_its_place(cluster):
    cluster.add_nodes(2, cpu=1)
    running, job = cluster.submit(pods(2, cpu=1)), Owner(cluster, role("w", 2, cpu=1))
    job.make("w", 2)
    cluster.advance(10)
    later = cluster.submit(gang(2, cpu=1))
    cluster.advance(10)
    cluster.delete(job)
    job.make("w", 2)
    cluster.finish(running)
    assert (job.placed, later.placed) == (2, 0)


@pytest.mark.parametrize(
    ("source", "goes_alone"), [(Source.INFERRED, True), (Source.ALL, False), (Source.POD_GROUP, False)]
)
def test_pod_that_comes_before_the_news_of_its_owner_waits_for_it(cluster, source, goes_alone):
    cluster.add_nodes(1, cpu=1)
    job = Owner(cluster, role("w", 1, cpu=1), source=source, min_member=1)
    cluster.describe(job.name, None)
    job.make("w")
    assert job.wait.reason is Reason.WAITING_FOR_MEMBERS
    cluster.advance(6)
    assert job.placed == goes_alone
    job.change()
    assert job.placed == 1


def test_pod_group_waits_for_its_members_and_blocks_no_one(cluster):
    cluster.add_nodes(4, cpu=1)
    missing = Problem(Reason.WAITING_FOR_MEMBERS, "PodGroup a does not exist.")
    first, second = pod_group(cluster, None, problem=missing), pod_group(cluster, 3)
    first.make(number=2, size=ONE)
    assert first.wait.message == missing.message

    first.change(min_member=3, problem=None)
    cluster.advance(1)
    assert (first.wait.reason, first.placeholders) == (Reason.WAITING_FOR_MEMBERS, [])
    assert "needs 3 pods to start, and has 2" in first.wait.message

    second.make(number=3, size=ONE)
    first.make(size=ONE)
    assert (first.placed, second.placed) == (0, 3)
    assert cluster.scheduler.progress("team", first.name)[:4] == (3, False, 3, 0)
    cluster.finish(second)
    assert first.placed == 3
    assert cluster.scheduler.progress("team", second.name).succeeded == 3


@pytest.mark.parametrize(("members", "cpu", "room"), [(9, 0, 3), (2, 0, 2), (1, 1, 1), (1, 3, 3)])
def test_pod_group_of_a_known_owner_is_held_by_placeholders(cluster, members, cpu, room):
    cluster.add_nodes(4, cpu=1)
    job = pod_group(cluster, members, role("leader", 1, cpu=1), role("worker", 2, cpu=1), cpu=cpu)
    job.make("leader")
    cluster.advance(1)
    assert (job.placed, job.placed + job.held) == (1, room)


def test_min_resources_must_fit_the_quota_and_holds_nothing(cluster):
    cluster.reconfigure(config(queue("q", max={"cpu": 4})))
    cluster.add_nodes(9, cpu=1)
    other = cluster.submit(pods(2, cpu=1).having(queue="root.q"))
    job = pod_group(cluster, 1, cpu=3, queue="root.q")
    job.make(size=ONE)
    assert (job.wait.reason, job.wait.short) == (Reason.QUOTA_EXCEEDED, {"cpu": 1000})

    cluster.finish(other.pods[0])
    assert (job.placed, cluster.usage("root.q")["cpu"]) == (1, 2000)


def test_min_resources_must_fit_the_summed_room_and_is_not_starved(cluster):
    cluster.add_nodes(4, cpu=1)
    cluster.submit(pods(2, cpu=1).having(runs_at_most=100))
    job = pod_group(cluster, 1, cpu=4)
    job.make(size=ONE)
    assert "minResources of cpu 4; all nodes together are short by cpu 2" in job.wait.message
    assert cluster.scheduler.views.promise().time == cluster.now + 100

    long, short = (cluster.submit(pods(1, cpu=1).having(runs_at_most=time)) for time in (500, 50))
    assert (long.placed, short.placed) == (0, 1)
    cluster.advance(100)
    assert job.placed == 1


@pytest.mark.parametrize("order", ["backfill", "strict"])
def test_min_resources_beyond_the_cluster_blocks_no_one_until_nodes_come(cluster, order):
    cluster.reconfigure(config(properties={"dibs.order": order}))
    cluster.add_nodes(2, cpu=1)
    job = pod_group(cluster, 1, cpu=3)
    job.make(size=ONE)
    other = cluster.submit(pods(1, cpu=1))
    assert (job.placed, other.placed) == (0, 1)
    cluster.add_nodes(2, cpu=1)
    assert job.placed == 1


def test_pod_whose_queue_or_gang_is_overruled_is_told_the_remedy_once(cluster):
    cluster.reconfigure(config(queue("a"), queue("b")))
    job = cluster.submit(gang(2, cpu=1).having(queue="root.a"))
    job.add("workers", queue="a")
    job.add("workers", queue="")
    assert not cluster.notices("SettingIgnored")

    elsewhere, larger = job.add("workers", queue="root.b"), job.add("workers", gang=gang(3, cpu=1).spec)
    cluster.add_nodes(9, cpu=1)
    first, second = cluster.notices("SettingIgnored")
    assert (first.pod.uid, second.pod.uid) == (elsewhere.uid, larger.uid)
    assert "asks for queue root.b, but its application" in first.message
    assert "task-groups is ignored" in second.message
    assert "yunikorn.apache.org/app-id" in second.message


def test_owners_deadline_bounds_its_pods_and_a_wait_that_outlasts_it_says_so(cluster):
    cluster.add_nodes(1, cpu=1)
    start = cluster.now
    first, second = (Owner(cluster, source=Source.MIN_MEMBER, count=1) for _ in range(2))
    first.make(size=ONE)
    first.change(deadlines={first.controller: start + 600, "another": start + 1})
    second.make(size=ONE)
    assert cluster.scheduler.views.promise().time == start + 630

    second.change(deadlines={None: start + 3600})
    patient = second.wait
    second.change(deadlines={None: start + 300})
    assert "outlasts" not in patient.message
    assert "this wait outlasts its owner's activeDeadlineSeconds" in second.wait.message
    assert second.wait.cause != patient.cause


@pytest.mark.parametrize("renamed", [True, False])
def test_placeholders_from_before_roles_were_read_are_adopted(cluster, renamed):
    nodes = cluster.add_nodes(3, cpu=1)
    cluster.manual = True
    job = Owner(
        cluster, role("leader", 1, cpu=1), role("worker", 2, cpu=1), source=Source.MIN_MEMBER, count=3
    )
    (leader,) = job.make("leader", node=nodes[0], admitted_at=cluster.now)
    old = Job(cluster, "leaders~000000" if renamed else job.name, Work([]))
    model = Pod(
        "", "team", "", ONE, application=old.name, placeholder=True, group="members", controller=leader.uid
    )
    for slot in (1, 2):
        cluster.put(replace(model, uid=f"old-{slot}", name=f"old-{slot}", slot=slot, node=nodes[slot]))
    cluster.manual = False
    restart_changes_nothing(cluster)
    cluster.change(old.placeholders[0], started=cluster.now)
    assert (old.held, cluster.usage()["cpu"]) == (2, 3000)

    job.make("worker", 2)
    assert (job.placed, old.placeholders) == (3, [])


def test_gang_that_has_lost_all_its_members_starts_again_at_its_first_stage(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("init", 1, cpu=1), role("w", 2, ["init"], cpu=1))
    workers = job.make("w", 2)
    job.make("init")
    cluster.finish(*workers, outcome=Outcome.FAILED)
    cluster.advance(1)
    assert (job.placed, job.placeholders) == (1, [])


@pytest.mark.parametrize(("priority", "present"), [(0, 2), (0, 1), (1, 2), (1, 1)])
@pytest.mark.parametrize("together", [True, False])
def test_new_nodes_go_to_a_gang_that_has_come_in_ahead(cluster, priority, present, together):
    first = Owner(cluster, role("w", 2, cpu=1), fields={"priority": priority})
    cluster.advance(1)
    second = Owner(cluster, role("w", 2, cpu=1))
    second.make("w", present)
    cluster.advance(1)
    first.make("w", present)
    cluster.advance(1)
    for number in [3] if together else [1, 1, 1]:
        cluster.add_nodes(number, cpu=1)
        cluster.advance(1)
    assert (first.placed + first.held, second.placed + second.held) == (2, 0)


def test_running_gang_keeps_its_room_while_news_is_lacking_and_not_when_its_owner_is_suspended(cluster):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 2, cpu=1))
    job.make("w")
    cluster.advance(1)
    job.change(problem=Problem(Reason.WAITING_FOR_MEMBERS, "Its owner has yet to be seen."))
    assert (job.placed, job.held) == (1, 1)

    job.change(problem=None)
    job.scale("w", 0)
    assert job.placeholders == []


def test_what_an_owner_adds_queues_behind_the_work_that_waited_before(cluster):
    cluster.add_nodes(3, cpu=1)
    job, other = Owner(cluster, role("w", 1, cpu=1)), cluster.submit(pods(2, cpu=1))
    job.make("w")
    cluster.advance(10)
    earlier = cluster.submit(gang(2, cpu=1))
    cluster.advance(10)
    job.scale("w", 3)
    job.make("w", 2)
    assert job.wait.ahead == f"team/{earlier.name}"
    cluster.finish(other)
    assert (job.placed, earlier.placed) == (1, 2)


@pytest.mark.parametrize("gap", [None, 1, 45])
@pytest.mark.parametrize("end", ["delete", "terminate"])
def test_running_gang_that_is_restarted_gets_its_room_again(cluster, end, gap):
    cluster.add_nodes(4, cpu=1)
    job = Owner(cluster, role("w", 3, cpu=1))
    old = job.make("w", 3, runs_at_most=1000)
    rivals = [cluster.submit(gang(2, cpu=1).having(priority=priority)) for priority in (0, 1)]
    cluster.finish(old[0], outcome=Outcome.FAILED)
    if gap is None:
        cluster.manual = True
        job.make("w", controller="again")
    getattr(cluster, end)(*old[1:])
    cluster.manual = False
    cluster.advance(gap or 0)
    job.make("w", 3 - len(job.pods), controller="again")
    cluster.advance(31)
    assert [each.placed for each in (job, *rivals)] == [3, 0, 0]


@pytest.mark.parametrize("why", ["succeeds", "is past its deadline", "has no owner", "never comes back"])
def test_room_is_not_kept_for_a_gang_that_will_not_restart(cluster, why):
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 2, cpu=1))
    job.make("w", 2)
    other = cluster.submit(gang(2, cpu=1))
    if why == "succeeds":
        cluster.finish(job)
    elif why == "is past its deadline":
        cluster.finish(job, outcome=Outcome.FAILED, expelled=True)
    else:
        cluster.delete(job)
        assert f"In use by team/{job.name.partition('~')[0]}" in other.wait.message
        cluster.describe(job.name, None) if why == "has no owner" else cluster.advance(60)
    assert other.placed == 2


@pytest.mark.parametrize("later", [True, False])
def test_what_an_owner_adds_while_dibs_is_down_starts_whole(cluster, later):
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("log", 1, cpu=1), role("init", 1, cpu=1), role("w", 3, ["init"], cpu=1))
    (_, init) = job.make("log") + job.make("init")
    cluster.manual = True
    if later:
        cluster.finish(init)
        job.make("w", 3)
    else:
        job.scale("log", 3)
        job.make("log", 2)
    cluster.manual = False
    restart_changes_nothing(cluster)
    cluster.add_nodes(1, cpu=1)
    assert job.placed == 4


@pytest.mark.parametrize("gap", [0, 1])
def test_room_stays_kept_if_the_first_new_pod_is_deleted_too(cluster, gap):
    """A LeaderWorkerSet deletes the new leader when it sees an old worker go."""
    cluster.add_nodes(3, cpu=1)
    job = Owner(cluster, role("w", 3, cpu=1))
    old = job.make("w", 3)
    rival = cluster.submit(gang(2, cpu=1))
    cluster.delete(*old)
    first = job.make("w", controller="again")
    cluster.advance(gap)
    cluster.delete(*first)
    cluster.advance(1)
    job.make("w", 3, controller="third")
    cluster.advance(1)
    assert (job.placed, rival.placed) == (3, 0)
