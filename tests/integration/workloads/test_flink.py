"""A Flink cluster's job manager and task managers are one application."""

import pytest

from tests.integration.manifests import group
from tests.integration.workloads.cluster import PLACE
from tests.integration.workloads.owners import replicated
from tests.integration.workloads.stand_ins import FLINK, task_manager

GROUPS = [group("jobmanager", 1, memory=PLACE), group("taskmanager", 2, memory=PLACE)]


@pytest.mark.parametrize(
    ("job_manager", "task_managers"),
    [
        ({"groups": GROUPS, "group": "jobmanager"}, {"groups": GROUPS, "group": "taskmanager"}),
        ({"min_member": 3}, {"min_member": 3}),
    ],
    ids=["task-groups", "min-member"],
)
def test_task_managers_take_the_room_that_was_held_for_them(cluster, job_manager, task_managers):
    labels = FLINK | {"app": "stream", "component": "jobmanager"}
    deployment = cluster.create(replicated("Deployment", "stream", 1, labels=labels, **job_manager))
    cluster.admit_only_whole("stream", 3)
    cluster.wait_placeholders(2)

    cluster.create(*(task_manager(deployment, index, **task_managers) for index in (1, 2)))
    cluster.wait_pods("stream", 3, "Running")
    cluster.wait_applications(3)
    assert cluster.placeholders() == []
    assert len(cluster.placeholders_ever_bound()) == 2
