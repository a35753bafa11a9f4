"""Searches for victims and moves in a cluster of which most is no concern of theirs."""

from dibs_core.lifecycle import consolidation
from dibs_core.planning.preemption.candidates import Candidates
from tests.core.builders import config, pods, queue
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
