"""Placeholders that an earlier release left are adopted, though it gave their applications other ids."""

from tests.integration.history import name_of, node_of
from tests.integration.manifests import YK, group, pod
from tests.integration.workloads.cluster import PLACE, PLAIN
from tests.integration.workloads.owners import leader_worker_set, mpi_job, replicated
from tests.integration.workloads.stand_ins import (
    FLINK,
    mpi_launcher,
    mpi_workers,
    start_leaders,
    start_workers,
    task_manager,
)


def leave_behind(cluster, prefix, count, missing):
    """Does what the earlier release did for a gang, whose id it took from the pods' controller."""
    members = [cluster.pod(name) for name in cluster.wait_pods(prefix, count)]
    owner = members[0]["metadata"]
    (controller,) = owner["ownerReferences"]
    for member, node in zip(members, cluster.add_places(count), strict=True):
        admitted = {"dibs/admitted-at": owner["creationTimestamp"]}
        cluster.annotate(name_of(member), admitted)
        cluster.bind(name_of(member), node)
    for (role, slot), node in zip(missing, cluster.add_places(len(missing)), strict=True):
        annotations = admitted | {
            YK + "app-id": f"{controller['name']}~{controller['uid'][-6:]}",
            YK + "task-group-name": role,
            "dibs/slot": slot,
        }
        placeholder = pod(
            f"dibs-{role}-{slot}",
            memory=PLACE,
            labels={"dibs/placeholder": "true"},
            annotations=annotations,
            nodeName=node,
            terminationGracePeriodSeconds=0,
        )
        reference = {"apiVersion": "v1", "kind": "Pod", "name": owner["name"], "uid": owner["uid"]}
        placeholder["metadata"]["ownerReferences"] = [reference | {"controller": True}]
        cluster.create(placeholder)


def test_each_late_member_takes_the_room_of_its_gangs_old_placeholder(cluster):
    cluster.dibs.kill()
    mpi = cluster.create(mpi_job("ring", 2, queue=PLAIN, min_member=3))
    cluster.create(*mpi_workers(mpi))
    leave_behind(cluster, "ring", 2, [("members", 2)])

    lws = cluster.create(leader_worker_set("serve", 1, 2, startup="LeaderReady", queue=PLAIN, min_member=2))
    (leader,) = start_leaders(cluster, lws)
    leave_behind(cluster, "serve", 1, [("members", 1)])

    groups = [group("jobmanager", 1, memory=PLACE), group("taskmanager", 1, memory=PLACE)]
    labels = FLINK | {"app": "stream", "component": "jobmanager"}
    fields = {"queue": PLAIN, "groups": groups}
    flink = cluster.create(replicated("Deployment", "stream", 1, labels=labels, group="jobmanager", **fields))
    leave_behind(cluster, "stream", 1, [("taskmanager", 0)])

    held = {name_of(placeholder): node_of(placeholder) for placeholder in cluster.placeholders()}
    cluster.create(pod("intruder", memory=PLACE))
    cluster.start_usual_dibs()
    cluster.wait_reason("intruder", "Unschedulable")
    assert [row["placeholders"] for row in cluster.applications() if row["bound"]] == [1, 1, 1]

    cluster.create(mpi_launcher(mpi), task_manager(flink, 1, group="taskmanager", **fields))
    start_workers(cluster, lws, leader)
    (launcher,) = cluster.wait_pods("ring-launcher", 1, "Running")
    assert held == {
        "dibs-members-2": cluster.node_of(launcher),
        "dibs-members-1": cluster.wait_bound("serve-0-1"),
        "dibs-taskmanager-0": cluster.wait_bound("stream-taskmanager-1-1"),
    }
    assert sorted(cluster.history.placeholders()) == sorted(held)
    assert cluster.placeholders() == []
    assert cluster.node_of("intruder") is None
