"""dibs beside a real kube-scheduler that preempts."""

from tests.differential import stock
from tests.integration.manifests import pod, priority_class


def test_only_the_first_victims_are_killed(cluster):
    cluster.add_node(cpu=4)
    cluster.start_dibs()
    # They leave one by one, so that each would be replaced before the room is enough.
    cluster.create(*(pod(f"small-{i}", cpu=1, lingers=1 + i % 4) for i in range(24)))
    victims = cluster.wait_pods("small", 4, "Running")
    cluster.create(priority_class("urgent", 100))

    cluster.create(pod("large", cpu=4, schedulerName="stock", priorityClassName="urgent"))
    scheduler = stock.start(cluster.sandbox, "stock", preempting=True)
    try:
        cluster.wait_for(lambda: cluster.node_of("large") or len(cluster.history.binds()) > 4, timeout=90)
    finally:
        scheduler.kill()

    assert sorted(cluster.history.binds()) == sorted([*victims, "large"])
    cluster.finish("large")
    cluster.wait_pods("small", 4, "Running")
    assert len(cluster.pods("small")) == 20
