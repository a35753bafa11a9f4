"""What a replay says of a queue file that cannot do what it promises."""

import json

from tests.integration.manifests import queue, queue_file
from tests.simulate.test_command import rows, simulate


def replay(tmp_path, queues, **job):
    nodes = [{"resources": {"cpu": 4}, "labels": {"model": "new"}}]
    jobs = [{"name": "train", "duration": 5, "resources": {"cpu": 1}, **job}]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": nodes, "jobs": jobs}))
    (tmp_path / "q.yaml").write_text(queues)
    return simulate(tmp_path / "s.yaml", "--queues", tmp_path / "q.yaml", "--csv", tmp_path / "jobs.csv")


def test_guarantees_beyond_the_nodes_draw_a_warning(tmp_path):
    queues = queue_file(*(queue(name, guaranteed={"cpu": 3}) for name in ("default", "other")))
    assert "the guarantees add up to cpu 6, but the nodes have 4" in replay(tmp_path, queues).stderr


def test_job_with_a_selector_that_no_queue_takes_is_explained(tmp_path):
    queues = "partitions: [{name: default, queues: [{name: root, queues: [{name: closed}]}]}]\n"
    replay(tmp_path, queues, queue="root.closed", nodeSelector={"model": "new"})
    assert "root.closed" in rows(tmp_path / "jobs.csv")[0]["reason"]
