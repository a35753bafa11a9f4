"""Consolidation in `dibs simulate`, and in a month of churn."""

import json

from perf import churn
from tests.simulate.test_command import rows, simulate

GPU = "nvidia.com/gpu"


def test_moved_pod_starts_again_and_the_large_job_does_not_wait_for_it(tmp_path):
    jobs = [
        {"name": "first", "duration": "1h", "resources": {GPU: 7}},
        {"name": "sweep", "duration": "9h", "pods": 2, "gang": False, "resources": {GPU: 1}},
        {"name": "large", "submit": "2h", "duration": "1h", "resources": {GPU: 8}},
    ]
    root = {"name": "root", "submitacl": "*", "properties": {"dibs.consolidate": "enabled"}}
    partition = {"name": "default", "queues": [root | {"queues": [{"name": "default"}]}]}
    scenario, queues = tmp_path / "s.yaml", tmp_path / "q.yaml"
    scenario.write_text(json.dumps({"nodes": [{"count": 2, "resources": {GPU: 8}}], "jobs": jobs}))
    queues.write_text(json.dumps({"partitions": [partition]}))
    result = simulate(scenario, "--queues", queues, "--csv", tmp_path / "jobs.csv")
    _, sweep, large = rows(tmp_path / "jobs.csv")
    assert (large["wait"], sweep["outcome"]) == ("30", "finished")
    assert sweep["last_preemption"].startswith("Moved so that")
    assert "consolidation moved a pod 1 time" in result.stdout


def test_consolidation_shortens_the_wait_of_large_jobs_in_churn():
    packed, moved = (churn.waits(0.25, consolidate) for consolidate in (False, True))
    assert packed["moves"] == 0 < moved["moves"]
    assert moved["large"] < packed["large"]
