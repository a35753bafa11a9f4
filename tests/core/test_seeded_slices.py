import pytest

from dibs_core.placement import topology
from dibs_core.placement.packing import pack
from tests.core.machines.base import run
from tests.core.machines.slices import SlicesMachine


def test_promises_hold_and_no_slice_is_split():
    assert sum(run(seed, SlicesMachine).pairs for seed in (*range(8), 71, 83))


def test_the_check_notices_a_packing_that_ignores_slices(monkeypatch):
    monkeypatch.setattr(topology, "_pack", lambda trial, ask, nodes: pack(trial, ask.needs, nodes))
    with pytest.raises(AssertionError, match="a slice is in two racks"):
        [run(seed, SlicesMachine) for seed in range(20)]
