"""A pinned pod costs the same in a cluster of any size. Work is counted in calls, not timed."""

import pytest

from perf import pinned
from tests.perf.test_growth import counted


@pytest.mark.parametrize("case", pinned.CASES)
def test_five_times_the_pinned_pods_and_nodes_take_far_less_than_the_square(case):
    small, large = (counted(pinned.scene_of(case, scale)) for scale in (0.04, 0.2))
    # On full nodes the head's earmark costs more in a larger cluster, until the credit limits it.
    assert large["seconds"] <= (10 if case == "pinned to full nodes" else 6) * small["seconds"]
