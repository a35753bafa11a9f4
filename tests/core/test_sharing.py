from collections import Counter

import pytest

from dibs_core.queues import weights
from tests.core.machines import sharing


def test_evictions_for_fair_shares_stop_among_guarantees_priorities_gangs_and_pools():
    seen = sum((sharing.run(sharing.Sharing, seed).seen for seed in range(12)), Counter())
    assert min(seen[reason] for reason in (sharing.REASON, "Preempted", "PreemptedByPriority")) > 0


@pytest.mark.parametrize("seed", range(4))
def test_hungry_queues_reach_the_shares_that_their_weights_give(seed):
    assert sharing.run(sharing.Hungry, seed).seen[sharing.REASON] > 0


def test_simulation_notices_weights_that_are_ignored(monkeypatch):
    monkeypatch.setattr(weights, "weight", lambda *_: 1)
    with pytest.raises(AssertionError, match="a share is not reached"):
        sharing.run(sharing.Hungry, 0)
