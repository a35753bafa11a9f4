"""The benchmark of GPUs in use."""

from pathlib import Path

import pytest

from perf import Invalid
from perf.packing import gpus_in_use

OPENB = Path(__file__).parents[3] / "shared" / "traces" / "openb"


def trace(folder, pods):
    nodes = "cpu_milli,memory_mib,gpu\n" + "64000,1024,8\n" * 3
    (folder / "openb_node_list_gpu_node.csv").write_text(nodes)
    (folder / "openb_pod_list_own.csv").write_text(pods)
    return folder


@pytest.mark.parametrize(("shares", "in_use"), [(True, 60), (False, 100)])
def test_what_no_share_can_use_does_not_count(tmp_path, shares, in_use):
    folder = trace(tmp_path, "cpu_milli,memory_mib,num_gpu,gpu_milli\n1000,1,1,600\n")
    assert gpus_in_use(folder, "own", shares, scale=1, seeds=1)["in use"] == pytest.approx(in_use)


def test_another_file_is_no_trace(tmp_path):
    with pytest.raises(Invalid, match="has no column 'num_gpu'"):
        gpus_in_use(trace(tmp_path, "name\npod\n"), "own", shares=True, scale=1)


@pytest.mark.skipif(not OPENB.exists(), reason="the trace openb is absent")
def test_nearly_all_gpus_of_a_real_cluster_get_work():
    sample = gpus_in_use(OPENB, "multigpu50", shares=False, scale=1, seeds=1)
    assert sample["in use"] >= 99
    assert sample["large pods"] >= 90
