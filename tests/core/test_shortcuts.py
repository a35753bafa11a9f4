"""What only saves time or memory must change no answer."""

import gc
from dataclasses import replace

import pytest

from dibs_core.model.application import Gang, Task
from dibs_core.planning import plan
from dibs_core.planning.backfill import BackfillFilter
from dibs_core.planning.departures import Departures
from dibs_core.records import Style
from tests.core import machine
from tests.core.builders import config, gang, gang_of, group, pods, queue
from tests.core.machine_pools import PoolsMachine

MACHINES = [(kind, seed) for kind in (machine.Machine, PoolsMachine) for seed in range(8)]


@pytest.mark.parametrize(("kind", "seed"), MACHINES)
def test_room_that_an_earmark_remembers_is_the_room_that_there_is(monkeypatch, kind, seed):
    remembered = BackfillFilter._beside

    def both(backfill, mark, node):
        room = remembered(backfill, mark, node)
        assert room == remembered(backfill, replace(mark, beside={}), node)
        return room

    monkeypatch.setattr(BackfillFilter, "_beside", both)
    machine.run(seed, kind)


@pytest.mark.parametrize(("kind", "seed"), MACHINES)
def test_holding_back_departures_delays_no_earmark(monkeypatch, kind, seed):
    earliest = plan.earliest

    def both(world, ask, ahead, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Departures, "_adds_a_place", lambda *_: True)
            plain = earliest(world, ask, ahead, **options)
        mark = earliest(world, ask, ahead, **options)
        assert (mark and mark.start) == (plain and plain.start)
        return mark

    monkeypatch.setattr(plan, "earliest", both)
    machine.run(seed, kind)


def test_work_that_has_ended_is_freed_without_the_garbage_collector(cluster):
    def alive():
        return sum(isinstance(thing, Task | Gang) for thing in gc.get_objects())

    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 4}), queue("guest")))
    cluster.add_nodes(4, cpu=1)
    gc.collect()
    before = alive()
    gc.disable()
    try:
        victim = cluster.submit(gang(4, cpu=1).having(queue="guest"))
        driver = cluster.submit(gang_of(group("workers", 4, cpu=1), present=1).having(queue="owner"))
        hopeless = cluster.submit(
            gang_of(group("all", 9, cpu=1), style=Style.HARD, timeout=10).having(queue="guest")
        )
        plain = cluster.submit(pods(2, cpu=1).having(queue="guest"))
        cluster.advance(120)
        assert (victim.placed, driver.placed, driver.held) == (0, 1, 3)
        assert alive() > before
        cluster.delete(victim, driver, hopeless, plain)
        cluster.advance(1000)
        assert alive() == before
    finally:
        gc.enable()
