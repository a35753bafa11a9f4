import pytest

from dibs_core.decisions import Evict, NodeWarning
from dibs_core.records import Window
from tests.core.builders import config, gang, pods, queue

HOUR, DAY = 3600, 86_400


def plan(cluster, nodes, start, hours=2):
    for node in nodes:
        cluster.change_node(node, window=Window(cluster.now + start, cluster.now + start + hours * HOUR))


@pytest.mark.parametrize(
    ("start", "work", "placed"),
    [
        (HOUR, {"runs_at_most": HOUR - 1}, 1),
        (HOUR, {"runs_at_most": HOUR + 1}, 0),
        (2 * DAY, {"runs_at_most": 3 * DAY}, 0),
        (DAY + 1, {"finite": False}, 1),
        (DAY, {"finite": False}, 0),
        (10, {}, 0),
        (DAY, {}, 1),
        (-1, {"runs_at_most": 1}, 0),
        (-1, {"finite": False, "daemon": True}, 1),
        (-3 * HOUR, {"finite": False}, 1),
    ],
)
@pytest.mark.parametrize("restart", [False, True])
def test_work_starts_only_if_it_ends_before_the_window_and_else_after_it(
    cluster, start, work, placed, restart
):
    plan(cluster, cluster.add_nodes(1, cpu=1), start)
    if restart:
        cluster.restart()
    job = cluster.submit(pods(cpu=1).having(**work))
    assert job.placed == placed
    if not placed:
        cluster.advance(start + 2 * HOUR - 1)
        assert not job.placed and "1 is under maintenance" in job.wait.message
        cluster.advance(1)
        assert job.placed


def test_head_is_promised_the_end_of_the_window_and_short_work_fills_the_nodes_until_then(cluster):
    nodes = cluster.add_nodes(4, cpu=1)
    plan(cluster, nodes[:2], HOUR)
    head = cluster.submit(gang(4, cpu=1).having(runs_at_most=5 * HOUR))
    assert "2 begin maintenance while it would still run" in head.wait.message
    assert "starts by 16:47 UTC, when the maintenance of" in head.wait.message
    assert "ends within 3598 s" in head.wait.fixes[0]

    short, longer, long = (
        cluster.submit(pods(n, cpu=1).having(runs_at_most=t))
        for n, t in ((4, 600), (4, 2 * HOUR), (1, 4 * HOUR))
    )
    assert short.placed == 4
    cluster.advance(600)
    assert (longer.nodes, long.placed) == (nodes[2:], 0)
    cluster.advance(3 * HOUR - 600)
    assert head.placed == 4


def test_work_without_deadlines_is_not_idled_by_a_gang_that_waits_for_a_window(cluster):
    plan(cluster, cluster.add_nodes(10, cpu=1)[:1], 0, hours=72)
    head, small = cluster.submit(gang(10, cpu=1)), cluster.submit(pods(9, cpu=1))
    assert small.placed == 9
    assert "estimated to start" in head.wait.message
    cluster.finish(small)
    cluster.advance(3 * DAY)
    assert head.placed == 10


@pytest.mark.parametrize(("start", "limit", "placed"), [(2 * HOUR, 10 * HOUR, 0), (HOUR / 2, 60, 1)])
def test_drivers_deadline_speaks_for_its_missing_workers(cluster, start, limit, placed):
    plan(cluster, cluster.add_nodes(2, cpu=1), start)
    job = cluster.submit(gang(2, present=1, cpu=1).having(runs_at_most=limit))
    cluster.advance(5)
    assert job.placed == placed
    assert placed or "2 begin maintenance while it would still run" in job.wait.message
    cluster.advance(start + 2 * HOUR if not placed else 0)
    assert job.placed == 1


def test_head_starts_before_the_window_if_its_room_comes_in_time(cluster):
    nodes = cluster.add_nodes(2, cpu=1)
    cluster.submit(pods(2, cpu=1).having(runs_at_most=600))
    plan(cluster, nodes, HOUR)
    for limit, start in ((HOUR - 601, 600), (HOUR - 599, 3 * HOUR)):
        head = cluster.submit(gang(2, cpu=1).having(runs_at_most=limit))
        assert cluster.scheduler.views.promise().time == cluster.now + start
        cluster.delete(head)


def test_nothing_is_evicted_for_it_and_what_will_overrun_is_listed(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    kinds = {"runs_at_most": 60}, {"runs_at_most": DAY}, {"finite": False}, {"finite": False, "daemon": True}
    _, long, service, _ = (cluster.submit(pods(cpu=1).having(**kind)) for kind in kinds)
    plan(cluster, [node], HOUR)
    overruns = cluster.scheduler.views.overruns(node, cluster.now)
    assert [(end - cluster.now, bound) for _, end, bound in overruns] == [(DAY, True), (float("inf"), False)]
    cluster.advance(3 * HOUR)
    assert (long.placed, service.placed) == (1, 1)
    assert cluster.scheduler.views.overruns(node, cluster.now) == []


def test_work_starts_before_the_window_once_like_runs_have_proved_short(cluster):
    cluster.add_nodes(1, cpu=1)
    first = cluster.submit(pods(cpu=1))
    cluster.advance(1)
    plan(cluster, cluster.add_nodes(1, cpu=2), 1800)
    waiting = cluster.submit(pods(cpu=2))
    assert not waiting.placed
    cluster.finish(first)
    assert waiting.placed


def test_promise_moves_as_soon_as_a_window_is_added(cluster):
    nodes = cluster.add_nodes(1, cpu=1)
    for _ in range(2):
        cluster.submit(pods(cpu=1).having(runs_at_most=HOUR))
    assert cluster.scheduler.views.promise().time == cluster.now + HOUR
    plan(cluster, nodes, HOUR + 60)
    assert cluster.scheduler.views.promise().time == cluster.now + 3 * HOUR + 60


def test_window_that_is_called_off_frees_the_node_at_once(cluster):
    (node,) = cluster.add_nodes(1, cpu=1)
    plan(cluster, [node], 0)
    job = cluster.submit(pods(cpu=1))
    cluster.change_node(node, window=None)
    assert job.placed == 1


def test_member_that_comes_within_the_window_does_not_take_its_placeholders_node(cluster):
    cluster.add_nodes(3, cpu=1)
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(1)
    (held,) = job.placeholders
    plan(cluster, [held.node], 10)
    cluster.advance(20)
    job.add("workers")
    assert job.placed == 2 and held.node not in job.nodes


def test_owner_preempts_on_an_open_node_while_the_free_one_is_closed(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1})))
    cluster.add_nodes(2, cpu=1)
    borrowers = cluster.submit(pods(2, cpu=1))
    closed, usable = borrowers.pods[1].node, borrowers.pods[0].node
    plan(cluster, [closed, *cluster.add_nodes(1, cpu=1)], 0)
    job = cluster.submit(pods(cpu=1).having(queue="owner"))
    cluster.advance(60)
    assert (job.nodes, sum(isinstance(call, Evict) for call in cluster.decided)) == ([usable], 1)


@pytest.mark.parametrize(("limit", "evicted"), [(HOUR - 61, 1), (HOUR - 59, 0), (HOUR - 20, 0)])
def test_nobody_is_evicted_or_expected_to_be_if_the_node_closes_before_the_victims_have_left(
    cluster, limit, evicted
):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1})))
    nodes = cluster.add_nodes(1, cpu=1)
    borrower = cluster.submit(pods(cpu=1).having(finite=False))
    plan(cluster, nodes, HOUR)
    job = cluster.submit(pods(cpu=1).having(queue="owner", runs_at_most=limit))
    assert ("so it preempts" in job.wait.message) == evicted
    cluster.advance(90)
    assert (job.placed, borrower.placed) == (evicted, 1 - evicted)


def test_service_is_not_advised_to_set_a_deadline(cluster):
    plan(cluster, cluster.add_nodes(1, cpu=1), HOUR)
    assert [fix.split()[0] for fix in cluster.submit(pods(cpu=1).having(finite=False)).wait.fixes] == ["Add"]


def test_mistake_in_the_annotation_is_told_once(cluster):
    (node,) = cluster.add_nodes(1, cpu=1)
    cluster.change_node(node, mistake="no zone")
    cluster.change_node(node, labels={"a": "b"})
    assert [call for call in cluster.decided if isinstance(call, NodeWarning)] == [
        NodeWarning(node, "InvalidMaintenance", "no zone")
    ]


def test_node_that_joins_is_kept_for_a_gang_only_while_that_could_end_before_its_window(cluster):
    cluster.submit(gang(3, cpu=1).having(runs_at_most=HOUR))
    cluster.advance(1)
    plan(cluster, cluster.add_nodes(1, cpu=1), HOUR + 100)
    small = cluster.submit(pods(cpu=1).having(runs_at_most=60))
    cluster.advance(99)
    assert small.placed == 0
    cluster.advance(2)
    assert small.placed == 1
