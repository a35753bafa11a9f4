import pytest

from dibs_shim.objects.models.base import Owner
from dibs_shim.objects.series import series

STEP = "workflows.argoproj.io/node-name"


@pytest.mark.parametrize(
    ("kind", "name", "marks", "expected"),
    [
        ("Job", "report-2-29001440", {}, "cronjob/report-2"),
        ("Job", "train-x7k2p", {}, "job/train"),
        ("Job", "train-2026-12-01", {}, "job/train"),
        ("Job", "train-large", {}, "job/train-large"),
        ("PyTorchJob", "bert-17", {}, "pytorchjob/bert"),
        ("Job", "sweep-3-workers-0", {"jobset.sigs.k8s.io/jobset-name": "sweep-3"}, "jobset/sweep"),
        ("Pod", "etl-driver", {"sparkoperator.k8s.io/app-name": "etl-1766750000"}, "sparkapplication/etl"),
        ("Workflow", "ci-b4x9z", {STEP: "ci-b4x9z[0].test(3:arm)"}, "workflow/ci/[0].test"),
        (None, "", {}, ""),
    ],
)
def test_runs_of_the_same_work_share_a_series(kind, name, marks, expected):
    assert series(kind and Owner(kind=kind, name=name), marks, marks) == expected
