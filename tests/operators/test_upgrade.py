"""The last release, taken from this checkout's history, hands its placeholders over to the present dibs."""

import os
import subprocess
from pathlib import Path

from tests.integration.history import name_of, node_of
from tests.integration.manifests import group, pod
from tests.integration.workloads.cluster import PLACE, PLAIN, QUEUES
from tests.integration.workloads.owners import leader_worker_set

LAST_RELEASE = "58085a24931b2647edaa6f502b62b9725adb1527"
SOURCES = ("app", "shim", "core")


def test_a_groups_workers_take_the_placeholders_that_were_made_under_its_leaders_old_id(
    cluster, operators, tmp_path
):
    archive = subprocess.check_output(
        ["git", "archive", LAST_RELEASE, *SOURCES], cwd=Path(__file__).parents[2]
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=tmp_path, check=True)
    cluster.dibs.kill()
    cluster.start_dibs(QUEUES, env={"PYTHONPATH": os.pathsep.join(str(tmp_path / s) for s in SOURCES)})

    # The gate stands for workers that are slow to come.
    operators.lws()
    cluster.add_places(3)
    groups = [group("leader", 1, memory=PLACE), group("workers", 2, memory=PLACE)]
    leader = {"group": "leader", "schedulingGates": []}
    fields = {"queue": PLAIN, "groups": groups, "group": "workers", "schedulingGates": [{"name": "slow"}]}
    cluster.create(leader_worker_set("serve", 1, 3, leader=leader, **fields))
    cluster.wait_running("serve-0")
    held = cluster.wait_placeholders(2)
    (old,) = cluster.applications()

    cluster.create(pod("intruder", memory=PLACE))
    cluster.restart_dibs()
    cluster.wait_reason("intruder", "Unschedulable")
    (new,) = [row for row in cluster.applications() if row["bound"]]
    assert new["id"] != old["id"]
    assert new["placeholders"] == 2

    for worker in cluster.wait_pods("serve-0-", 2):
        cluster.patch("Pod", worker, {"spec": {"schedulingGates": None}})
    workers = cluster.wait_pods("serve-0-", 2, "Running")
    assert set(map(cluster.node_of, workers)) == set(map(node_of, held))
    assert sorted(cluster.history.placeholders()) == sorted(map(name_of, held))
    assert cluster.node_of("intruder") is None
