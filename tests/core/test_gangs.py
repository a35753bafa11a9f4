import pytest

from dibs_core.decisions import CreatePlaceholder, Fail
from dibs_core.records import Outcome, Problem, Reason, Style
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue, shape

GI = 2**30


def spark(workers=2):
    return gang_of(group("driver", 1, memory="1Gi"), group("workers", workers, memory="1Gi"), present=1)


def started(cluster, work):
    job = cluster.submit(work)
    cluster.advance(1)
    return job


def test_second_gang_takes_nothing_until_the_first_ends(cluster):
    cluster.add_nodes(4, memory="1Gi")
    first = cluster.submit(gang(3, memory="1Gi"))
    second = cluster.submit(gang(3, memory="1Gi"))
    assert (first.placed, second.placed) == (3, 0)

    cluster.finish(first)
    assert second.placed == 3


def test_gang_whose_pods_are_slow_to_come_keeps_its_turn_and_needs_no_placeholder(cluster):
    cluster.add_nodes(4, memory="1Gi")
    first = cluster.submit(gang(3, present=1, memory="1Gi"))
    second = cluster.submit(gang(3, memory="1Gi"))
    first.add("workers")
    assert first.placed == 0
    first.add("workers")
    assert (first.placed, second.placed) == (3, 0)
    assert not any(isinstance(decision, CreatePlaceholder) for decision in cluster.decided)


def test_workers_swap_into_the_room_held_for_them(cluster):
    cluster.add_nodes(3, memory="1Gi")
    job = started(cluster, spark())
    other = cluster.submit(pods(memory="1Gi"))
    assert (job.placed, job.held, other.placed) == (1, 2, 0)

    job.add("workers", gang=None)
    job.add("workers", gang=None)
    assert (job.placed, job.placeholders, other.placed) == (3, [], 0)


@pytest.mark.parametrize(
    ("nodes", "members"),
    [
        ([10, 10], [5, 4, 4, 3, 2, 2]),
        ([4, 3], [2, 2, 3]),
        ([6, 6, 6], [4, 3, 3, 2, 2, 2, 2]),
        ([7, 5], [4, 3, 5]),
    ],
)
def test_gang_starts_where_only_one_packing_fits(cluster, nodes, members):
    for cpu in nodes:
        cluster.add_nodes(1, cpu=cpu)
    job = cluster.submit(gang_of(*(group(f"g{at}", 1, cpu=cpu) for at, cpu in enumerate(members))))
    assert job.placed == len(members)


def test_large_gang_places_its_choosiest_members_first(cluster):
    cluster.add_nodes(50, {"disk": "ssd"}, cpu=4)
    cluster.add_nodes(50, cpu=4)
    job = cluster.submit(gang_of(group("any", 50, cpu=4), group("choosy", 100, {"disk": "ssd"}, cpu=2)))
    assert job.placed == 150


def test_members_see_each_other_before_any_is_bound(cluster):
    cluster.add_nodes(3, cpu=8)
    job = started(cluster, gang(4, present=1, cpu=1).having(traits=Needs(apart="db")))
    assert (job.placed, job.held) == (0, 0)
    assert "3 would, with the pods that fit now, have a pod that it avoids" in job.wait.message

    cluster.add_nodes(1, cpu=8)
    for _ in range(3):
        job.add("workers")
    assert len(set(job.nodes)) == 4


def test_no_member_is_bound_until_all_have_their_volumes(cluster):
    cluster.add_nodes(2, cpu=1)
    cluster.slow_volumes = True
    job = cluster.submit(gang(2, present=1, cpu=1))
    job.add("workers", traits=Needs(volume=True))
    other = cluster.submit(pods(cpu=1))
    assert (job.placed, other.placed, job.wait.reason) == (0, 0, Reason.WAITING_FOR_VOLUMES)

    cluster.slow_volumes = False
    cluster.settle()
    assert job.placed == 2


@pytest.mark.parametrize(
    ("setting", "memory", "placed", "held", "charged"),
    [
        ("reject", "512Mi", 1, 2, 3),
        ("reject", "2Gi", 1, 2, 3),
        ("adjust", "512Mi", 2, 1, 2.5),
        ("adjust", "2Gi", 2, 1, 5),
        ("adjust", "8Gi", 1, 2, 3),
        ("release", "512Mi", 2, 1, 2.5),
        ("release", "8Gi", 1, 1, 2),
    ],
)
def test_mismatch_has_the_outcome_of_its_setting(cluster, setting, memory, placed, held, charged):
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": setting}))
    cluster.add_nodes(3, memory="2Gi")
    job = started(cluster, spark())
    job.add("workers", shape(memory=memory))
    assert (job.placed, job.held, cluster.usage()["memory"]) == (placed, held, charged * GI)

    told = job.wait if setting == "reject" else cluster.notices("PlaceholderMismatch")[0]
    for part in (
        f"memory {memory} requested, 1Gi declared",
        f'{{"memory": "{memory}"}}',
        "dibs.gang.mismatch",
    ):
        assert part in told.message


def test_gang_with_a_rejected_member_holds_nothing_until_the_setting_changes(cluster):
    cluster.add_nodes(3, memory="2Gi")
    job = cluster.submit(gang(2, present=1, memory="1Gi"))
    job.add("workers", shape(memory="2Gi"))
    cluster.advance(5)
    assert (job.placed, job.placeholders, job.wait.reason) == (0, [], Reason.PLACEHOLDER_MISMATCH)

    cluster.reconfigure(config(properties={"dibs.gang.mismatch": "adjust"}))
    assert job.placed == 2


@pytest.mark.parametrize("before", ["reject", "adjust", "release"])
@pytest.mark.parametrize(("after", "placed"), [("reject", 0), ("adjust", 0), ("release", 1)])
def test_waiting_gang_follows_the_mismatch_setting_of_now(cluster, before, after, placed):
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": before}))
    job = cluster.submit(gang(2, present=1, memory="1Gi"))
    job.add("workers", shape(memory="8Gi"))
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": after}))
    cluster.add_nodes(3, memory="2Gi")
    cluster.advance(5)
    assert job.placed == placed


def test_gang_holds_nothing_if_another_scheduler_takes_a_members_room_before_the_barrier_opens(cluster):
    cluster.add_nodes(2, cpu=1)
    cluster.slow_placeholders = True
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(2)
    (task,) = cluster.scheduler._ctx.registry.unbound
    cluster.foreign(task.slot.allocation.node.name, cpu=1)
    cluster.slow_placeholders = False
    cluster.settle()
    assert (job.placed, job.held) == (0, 0)


def test_slot_moves_to_a_node_that_suits_its_member_even_in_a_full_queue(cluster):
    cluster.reconfigure(config(queue("team", max={"memory": "2Gi"})))
    cluster.add_nodes(2, memory="1Gi")
    job = started(cluster, spark(1))
    job.add("workers", shape({"disk": "ssd"}, memory="1Gi"))
    assert (job.placed, job.held) == (1, 1)

    (ssd,) = cluster.add_nodes(1, {"disk": "ssd"}, memory="1Gi")
    assert (ssd in job.nodes, job.placeholders) == (True, [])


def test_pods_beyond_the_minimum_wait_for_the_gang_and_are_then_ordinary(cluster):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(gang(2, cpu=1))
    extra = job.add("workers")
    job.add("nameless", shape(cpu="100m"))
    assert job.placed == 0
    assert cluster.scheduler.explain(extra.uid, cluster.now).reason == Reason.WAITING_IN_QUEUE

    cluster.add_nodes(3, cpu=1)
    assert (job.placed, len(cluster.notices("UndeclaredTaskGroup"))) == (4, 1)


def test_unused_placeholders_expire(cluster):
    cluster.add_nodes(3, memory="1Gi")
    job = started(cluster, spark())
    cluster.advance(898)
    assert job.held == 2
    cluster.advance(2)
    assert (job.placed, job.placeholders) == (1, [])
    job.add("workers")
    assert job.placed == 2


@pytest.mark.parametrize(
    ("style", "placed", "failed"), [(Style.SOFT, 2, 0), (Style.HARD, 0, 3), (None, 0, 0)]
)
def test_timeout_runs_from_the_gangs_turn(cluster, style, placed, failed):
    cluster.add_nodes(2, cpu=1)
    running, head = cluster.submit(pods(2, cpu=1)), cluster.submit(gang(2, cpu=1))
    job = cluster.submit(gang_of(group("workers", 3, cpu=1), timeout=10, style=style))
    cluster.advance(100)
    cluster.finish(running)
    cluster.finish(head)
    cluster.advance(9)
    assert len(job.pending) == 3

    cluster.advance(2)
    assert (job.placed, sum(isinstance(d, Fail) for d in cluster.decided)) == (placed, failed)


def test_replacement_gets_the_room_of_a_lost_member(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1))
    other = cluster.submit(pods(cpu=1).having(priority=9))
    cluster.terminate(job.pods[0])
    job.add("workers")
    assert job.placed == 1
    cluster.advance(30)
    assert (job.placed, other.placed) == (2, 0)


@pytest.mark.parametrize(("expelled", "after_59_seconds"), [(False, 0), (True, 1)])
def test_slot_of_a_lost_member_is_kept_a_minute_unless_it_was_expelled(cluster, expelled, after_59_seconds):
    cluster.add_nodes(2, cpu=1)
    job, other = cluster.submit(gang(2, cpu=1)), cluster.submit(pods(cpu=1))
    cluster.finish(job.pods[0], outcome=Outcome.FAILED, expelled=expelled)
    cluster.advance(59)
    assert other.placed == after_59_seconds
    cluster.advance(2)
    assert (other.placed, job.placeholders) == (1, [])


def test_succeeded_members_count_towards_the_minimum(cluster):
    cluster.add_nodes(3, cpu=1)
    job = cluster.submit(gang(3, cpu=1))
    cluster.finish(job)
    job.add("workers")
    assert (job.placed, job.placeholders) == (1, [])

    cluster.finish(job)
    rerun = started(cluster, gang(3, present=1, cpu=1).having(application=job.name))
    assert (job.placed, job.held, rerun.controller != job.controller) == (1, 2, True)


def test_ended_application_leaves_no_placeholder(cluster):
    cluster.add_nodes(3, memory="1Gi")
    job = started(cluster, spark())
    cluster.terminate(job)
    assert job.placeholders == []


def test_deleted_placeholder_is_made_again(cluster):
    cluster.add_nodes(3, memory="1Gi")
    job, other = started(cluster, spark()), cluster.submit(pods(memory="1Gi"))
    for _ in range(4):
        cluster.delete(job.placeholders[0])
        cluster.advance(5)
    assert (job.held, other.placed) == (2, 0)


def test_refused_placeholder_blocks_no_one_and_is_tried_again(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.refuse_placeholders = "forbidden by policy"
    job = started(cluster, spark())
    other = cluster.submit(gang(3, memory="1Gi"))
    assert (job.placed, other.placed, job.wait.reason) == (0, 3, Reason.PLACEHOLDER_REFUSED)
    assert "forbidden by policy" in job.wait.message

    cluster.refuse_placeholders = None
    cluster.finish(other)
    cluster.advance(5)
    assert (job.placed, job.held) == (1, 2)


def test_pod_with_a_bad_declaration_keeps_its_gang_waiting_until_it_is_corrected(cluster):
    cluster.add_nodes(3, cpu=1)
    problem = Problem(Reason.INVALID_TASK_GROUPS, "not JSON")
    job = cluster.submit(gang(2, present=1, cpu=1).having(gang=None, problem=problem))
    job.add("workers", problem=None)
    cluster.advance(5)
    assert (job.placed, job.wait.message) == (0, "not JSON")

    cluster.change(job.pods[0], gang=job.work.spec, problem=None)
    assert job.placed == 2


@pytest.mark.parametrize(
    ("policy", "racks"),
    [({"topology": "rack"}, ""), ({"preferred_topology": ("rack", "zone")}, "bbccc")],
)
def test_gang_too_large_for_any_rack(cluster, policy, racks):
    for rack, zone, count in [("a", "x", 4), ("b", "y", 2), ("c", "y", 3), ("d", "y", 1)]:
        cluster.add_nodes(count, {"rack": rack, "zone": zone}, cpu=1)
    job = cluster.submit(gang_of(group("workers", 5, cpu=1), **policy))
    assert "".join(cluster.nodes[node].labels["rack"] for node in job.nodes) == racks


def test_gang_takes_the_tightest_rack_and_later_pods_follow(cluster):
    for rack, count in [("wide", 6), ("snug", 3), ("small", 1)]:
        cluster.add_nodes(count, {"rack": rack}, cpu=1)
    job = cluster.submit(gang_of(group("workers", 2, cpu=1), topology="rack"))
    job.add("workers")
    job.add("workers")
    assert [cluster.nodes[node].labels["rack"] for node in job.nodes] == ["snug"] * 3
