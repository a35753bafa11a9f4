import pytest

from dibs_core.placement.slices import Layout
from tests.core.machines.base import run
from tests.core.machines.slices import SlicesMachine


def test_promises_hold_and_no_slice_is_split():
    assert sum(run(seed, SlicesMachine).pairs for seed in (*range(8), 71, 83))


def test_the_check_notices_members_that_take_any_slot(monkeypatch):
    monkeypatch.setattr(Layout, "_slice_of", lambda layout, task: None)
    with pytest.raises(AssertionError, match="a slice is in two racks"):
        [run(seed, SlicesMachine) for seed in range(100)]
