"""Work that can start does, without waiting for some other change."""

from tests.core.builders import pods


def test_head_starts_when_its_room_comes_together_with_earlier_work_that_can_never_fit(cluster):
    cluster.add_nodes(1, cpu=4)
    first = cluster.submit(pods(cpu=4))
    head = cluster.submit(pods(cpu=4))

    cluster.manual = True
    cluster.finish(first)
    cluster.submit(pods(cpu=5).having(priority=1))
    cluster.manual = False
    cluster.settle()
    assert head.placed == 1
