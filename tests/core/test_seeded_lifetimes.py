"""Gangs stay whole, or say why not, through drains, dead nodes and their owners' pauses."""

from math import inf

import pytest

from dibs_core.lifecycle import losses, repair
from tests.core.machines.base import run
from tests.core.machines.lifetimes import LifetimeMachine


@pytest.mark.parametrize("seeds", [range(start, start + 4) for start in (0, 4, 8)])
def test_no_lockstep_gang_stays_short_unless_its_wait_says_why(seeds):
    assert sum(run(seed, LifetimeMachine).requeued for seed in seeds)


@pytest.mark.parametrize(
    ("complaint", "owner", "name", "broken"),
    [
        ("does not say why|would help", losses, "LOCKSTEP_TIMEOUT", inf),
        ("would help", repair, "find_deal", lambda *_: None),
    ],
)
def test_checks_notice_a_core_that_does_not_repair(monkeypatch, complaint, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        [run(seed, LifetimeMachine) for seed in range(60)]
