import pytest

from perf import pauses
from perf.targets import BENCHMARKS


@pytest.mark.parametrize(("name", "run"), [("pauses", pauses.jobs), ("failover", pauses.failover)])
def test_it_passes_its_checks_and_gives_its_figures_with_more_pods_than_one_turn_takes(name, run):
    assert {f"{name}: {figure}" for figure in run(0)} >= {row.figure for row in BENCHMARKS[name]}
