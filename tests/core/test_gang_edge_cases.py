"""Gangs whose declarations change, and whose pods end or arrive in odd ways."""

from dataclasses import replace

import pytest

from dibs_core.decisions import Evict, Fail
from dibs_core.records import Style
from tests.core.builders import config, gang, gang_of, group, pods, queue, shape


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("wrong", [group("workers", 3, cpu=64), group("workers", 3, {"no": "such"}, cpu=1)])
def test_corrected_declaration_is_not_taken_from_the_old_placeholders(cluster, wrong, restart):
    cluster.add_nodes(3, cpu=1)
    driver = group("driver", 1, cpu=1)
    job = cluster.submit(gang_of(driver, wrong, present=1))
    cluster.advance(5)
    assert (job.placed, len(job.placeholders)) == (0, 3)

    corrected = replace(job.pods[0], gang=gang_of(driver, group("workers", 2, cpu=1)).spec)
    cluster.pods[corrected.uid] = corrected
    cluster.restart() if restart else cluster.put(corrected)
    cluster.advance(5)
    assert (job.placed, job.held) == (1, 2)


def test_member_that_exits_with_zero_when_stopped_still_needs_replacing(cluster):
    cluster.add_nodes(2, cpu=1)
    job, other = cluster.submit(gang(2, cpu=1)), cluster.submit(pods(cpu=1))
    cluster.finish(job.pods[0], leaves_by=cluster.now + 30)
    job.add("workers")
    assert (job.placed, other.placed) == (2, 0)


def test_slot_is_kept_for_a_member_that_takes_long_to_leave(cluster):
    cluster.add_nodes(2, cpu=1)
    job, other = cluster.submit(gang(2, cpu=1)), cluster.submit(pods(cpu=1))
    cluster.change(job.pods[0], leaves_by=cluster.now + 120)
    cluster.advance(179)
    job.add("workers")
    assert (job.placed, other.placed) == (2, 0)


def test_placeholder_that_never_shows_up_does_not_stop_its_gang(cluster, monkeypatch):
    monkeypatch.setattr(cluster, "create_placeholder", lambda call: None)
    cluster.add_nodes(2, cpu=1)
    job, other = cluster.submit(gang(2, present=1, cpu=1)), cluster.submit(pods(cpu=1))
    cluster.advance(31)
    assert (job.placed, other.placed) == (1, 0)


def test_rolling_update_to_another_size_goes_on_after_a_restart(cluster):
    cluster.add_nodes(2, cpu=2)
    job = cluster.submit(gang(2, cpu=1))
    cluster.advance(1000)
    cluster.delete(job.pods[0])
    job.add("workers", shape(cpu=2))
    cluster.restart()
    cluster.advance(61)
    assert job.placed == 2


def test_pod_that_ran_before_its_gang_was_declared_does_not_skip_the_admission(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(3, present=1, cpu=1).having(gang=None))
    cluster.advance(1)
    for _ in range(2):
        job.add("workers", gang=job.work.spec)
    assert job.placed == 1
    cluster.add_nodes(1, cpu=1)
    assert job.placed == 3


def test_waiting_gang_outlives_the_pod_that_declared_it(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(3, present=1, cpu=1))
    job.add("workers", gang=None)
    cluster.delete(job.pods[0])
    cluster.advance(10)
    assert job.placed == 0


def test_gang_whose_only_member_is_denied_its_bind_holds_nothing(cluster):
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.refuse_binds.add(job.pods[0].uid)
    cluster.add_nodes(2, cpu=1)
    cluster.advance(1)
    assert cluster.submit(gang(2, cpu=1)).placed == 2


def test_repair_timeout_leaves_alone_a_gang_that_lost_nothing(cluster):
    cluster.reconfigure(
        config(properties={"dibs.gang.repair.timeout": "1m", "dibs.gang.mismatch": "release"})
    )
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(1)
    job.add("workers", shape(cpu=9))
    cluster.advance(600)
    assert (job.placed, any(isinstance(decision, Evict) for decision in cluster.decided)) == (1, False)


def test_hard_clock_stops_when_others_fill_the_quota(cluster):
    cluster.reconfigure(config(queue("team", max={"cpu": 3})))
    cluster.add_nodes(2, cpu=1)
    cluster.submit(gang_of(group("workers", 3, cpu=1), style=Style.HARD, timeout=10))
    cluster.submit(pods(cpu=1))
    cluster.advance(60)
    assert not any(isinstance(decision, Fail) for decision in cluster.decided)


def test_restart_in_the_middle_of_a_gangs_binds_completes_it_in_the_only_packing(cluster):
    cluster.add_nodes(1, cpu=1)
    cluster.add_nodes(1, cpu=4)
    cluster.add_nodes(1, cpu=3)
    cluster.manual = True
    job = cluster.submit(gang_of(group("a", 1, cpu=1), group("b", 2, cpu=2), group("c", 1, cpu=3)))
    other = cluster.submit(pods(cpu=2).having(namespace="other"))
    cluster.hear()
    cluster.decide()
    cluster.carry_out(next(call for call in cluster.calls if call.pod.group == "a"))
    cluster.manual = False
    cluster.restart(list.reverse)
    assert (job.placed, other.placed) == (4, 0)


def test_denied_pod_beyond_a_finished_minimum_only_backs_off(cluster):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(gang(1, cpu=1))
    cluster.refuse_binds.add(job.add("workers").uid)
    cluster.finish(job.pods[0])
    assert "denied by policy" in job.wait.message
