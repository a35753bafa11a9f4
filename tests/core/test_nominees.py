"""A pod that another scheduler has nominated to a node holds that room against all but higher priorities."""

from dibs_core.decisions import Bind
from dibs_core.records import Reason
from tests.core.builders import Needs, gang, pods


def test_the_room_that_its_victims_free_is_not_filled_again(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    victims = cluster.submit(pods(4, cpu=1))
    waiting = [cluster.submit(pods(cpu=1)) for _ in range(20)]

    nominee = cluster.nominate(node, priority=10, cpu=4)
    for victim in victims.pods:
        cluster.delete(victim)

    assert not any(job.placed for job in waiting)
    for job in waiting[0], waiting[-1]:
        assert job.wait.reason is Reason.WAITING_IN_QUEUE
        assert f"keeps the free room on {node} for other/{nominee.name}" in job.wait.message
    assert nominee.name not in cluster.scheduler.explain_to_tenant(waiting[0].pods[0], cluster.now).message

    cluster.withdraw(nominee)
    assert [job.placed for job in waiting] == [1] * 4 + [0] * 16


def test_it_holds_only_its_own_size_and_only_against_no_higher_priority(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    cluster.nominate(node, priority=10, cpu=3)
    cluster.restart()

    equal = cluster.submit(pods(2, cpu=1).having(priority=10))
    higher = cluster.submit(pods(2, cpu=1).having(priority=11))

    assert (equal.placed, higher.placed) == (1, 2)


def test_its_rules_hold_too(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    cluster.nominate(node, traits=Needs("db"), cpu=1)

    rival, other = cluster.submit(pods(cpu=1).having(traits=Needs("db"))), cluster.submit(pods(cpu=1))

    assert (rival.placed, other.placed) == (0, 1)


def test_a_gang_with_a_member_that_it_would_evict_stays_off(cluster):
    (node,) = cluster.add_nodes(1, cpu=2)
    cluster.nominate(node, priority=10, cpu=1)

    cluster.manual = True
    job = cluster.submit(gang(2, present=1, cpu=1).having(priority=20))
    job.add("workers", priority=0)
    cluster.advance(5)

    assert job.placed + job.held == 0


def test_a_slot_whose_placeholder_was_its_victim_moves(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(1)
    (victim,) = job.placeholders
    before = len(cluster.decided)

    cluster.nominate(victim.node, priority=10, cpu=1)
    cluster.delete(victim)
    job.add("workers")
    cluster.advance(10)

    assert not any(isinstance(call, Bind) for call in cluster.decided[before:])
    assert "another scheduler keeps the free room" in job.wait.message
    (spare,) = cluster.add_nodes(1, cpu=1)
    assert spare in job.nodes
