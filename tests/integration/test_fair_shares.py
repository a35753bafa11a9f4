"""Two teams divide a full cluster by their weights."""

from tests.integration.manifests import pod, queue, queue_file
from tests.integration.test_preemption import borrow, evicted


def test_the_team_that_came_later_gets_its_share_and_no_more(cluster):
    cluster.add_nodes(4)
    fair = {"preemption.delay": "100ms", "dibs.preemption.fairshare": "enabled"}
    teams = queue("early"), queue("late", properties={"dibs.weight": "3"})
    dibs = cluster.start_dibs(queue_file(*teams, properties=fair))
    borrow(cluster, *(pod(f"early-{at}", memory="1Gi", queue="early") for at in range(4)))

    borrow(cluster, *(pod(f"late-{at}", memory="1Gi", queue="late") for at in range(3)))
    cluster.create(pod("greedy", memory="1Gi", queue="late"))
    cluster.wait_reason("greedy", "Unschedulable", "past its fair share (memory 3Gi)")
    victims = evicted(cluster)
    assert len(victims) == 3 == dibs.metric("dibs_evictions_total", reason="PreemptedForFairShare")
    assert "root.late its fair share" in cluster.wait_event(victims[0], "PreemptedForFairShare")["message"]
