"""Volcano's own Job."""

from tests.integration.workloads.kinds import VOLCANO_GROUP, VOLCANO_JOB
from tests.integration.workloads.owners import template
from tests.integration.workloads.stand_ins import volcano_pods


def test_room_is_held_for_a_task_that_depends_on_another(cluster):
    workers = {"name": "worker", "replicas": 2, "template": template()}
    master = {"name": "master", "replicas": 1, "template": template(), "dependsOn": {"name": ["worker"]}}
    job = cluster.create(VOLCANO_JOB("mpi", {"minAvailable": 3, "tasks": [master, workers]}))
    cluster.create(VOLCANO_GROUP("mpi", {"minMember": 3}), *volcano_pods(job, workers))
    cluster.admit_only_whole("mpi", 3)
    cluster.wait_pods("mpi-worker", 2, "Running")
    cluster.wait_placeholders(1)

    cluster.create(*volcano_pods(job, master))
    cluster.wait_running("mpi-master-0")
    assert [row["pods"] for row in cluster.applications()] == [3]
    assert cluster.placeholders() == []
