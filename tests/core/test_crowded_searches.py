"""Searches for victims and moves in a cluster of which most is no concern of theirs."""

from dibs_core.lifecycle import consolidation
from dibs_core.planning import credit
from dibs_core.planning.preemption.candidates import Candidates
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.cluster import Cluster


def test_no_search_for_moves_where_no_pod_may_be_moved(monkeypatch):
    searched, find = [], consolidation.find_moves
    monkeypatch.setattr(consolidation, "find_moves", lambda *given: searched.append(1) or find(*given))
    cluster = Cluster(config(queue("movable", properties={"dibs.consolidate": "enabled"}), queue("fixed")))
    here = cluster.add_nodes(2, {"rack": "here"}, cpu=4)
    (there,) = cluster.add_nodes(1, cpu=4)
    for node, path in ((here[0], "fixed"), (here[1], "fixed"), (there, "movable")):
        cluster.submit(pods(cpu=1).having(queue=path, node=node))
    cluster.submit(pods(on={"rack": "here"}, cpu=4).having(queue="fixed"))
    cluster.advance(60)
    assert not searched

    cluster.submit(pods(cpu=1).having(queue="movable", node=here[0]))
    cluster.advance(60)
    assert searched


def test_listing_goes_on_however_late_its_next_turn_comes(cluster):
    cluster.add_nodes(4, cpu=1)
    cluster.submit(pods(4, cpu=1))
    world, candidates, complete = cluster.scheduler._ctx.world, Candidates(), []
    for _ in range(4):
        complete.append(candidates.on(world, None).extend(world, steps=1))
        cluster.advance(60)
    assert complete == [False, False, False, True]


def overdraw(cluster, steps):
    world = cluster.scheduler._ctx.world
    with world.paying():
        world.meter.count(max(0, int(world.credit.left(cluster.now) + steps)))


def claims(names):
    cluster = Cluster(config(queue("guest"), *(queue(name, guaranteed={"cpu": 1}) for name in names)))
    cluster.add_nodes(len(names), cpu=1)
    cluster.submit(pods(len(names), cpu=1).having(queue="guest"))
    for name in names:
        cluster.submit(pods(cpu=1).having(queue=name), name)
        cluster.advance(1)
    return cluster


def preemptors(cluster):
    return [notice.pod.application for notice in cluster.notices("Preempting")]


def test_searches_that_wait_for_credit_are_made_in_the_order_in_which_they_came():
    cluster = claims("cab")
    overdraw(cluster, 40 * credit.STEPS_PER_SECOND)
    cluster.advance(35)
    assert preemptors(cluster) == []
    cluster.advance(5)
    assert preemptors(cluster) == list("cab")


def test_preemptor_that_is_woken_all_the_time_keeps_its_turn_while_earmarks_use_up_the_credit():
    cluster = claims("a")
    backlog = cluster.scheduler._ctx.backlog
    cluster.advance(28)
    for _ in range(40):
        for lane in backlog.lane_of.values():
            backlog.wake(lane)
        overdraw(cluster, credit.FIRST_HEAD)
        cluster.advance(0.1)
    assert preemptors(cluster) == ["a"]


def test_head_is_explained_although_an_earlier_question_had_no_credit_left_for_it(monkeypatch):
    cluster = Cluster(config(queue("team", guaranteed={"cpu": 1})))
    cluster.add_nodes(1, cpu=8)
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(node=list(cluster.nodes)[1]))
    head, behind = (cluster.submit(gang(2, cpu=1).having(traits=Needs(apart=word))) for word in "ab")
    told = head.wait.message
    cluster.advance(60)
    monkeypatch.setattr(credit, "MOST", 1)
    assert behind.wait
    assert head.wait.message.split(". ")[0] == told.split(". ")[0]
