"""A RayCluster is a gang of its head and its workers."""

import pytest

from tests.integration.manifests import pod
from tests.integration.workloads.cluster import PLACE
from tests.integration.workloads.kinds import RAY_JOB
from tests.integration.workloads.owners import ray_cluster, template
from tests.integration.workloads.stand_ins import ray_cluster_of, ray_pods, ray_submitter


def test_each_host_of_a_replica_is_a_member(cluster):
    cluster.create(*ray_pods(cluster.create(ray_cluster("ray", 1, hosts=2))))
    cluster.admit_only_whole("ray", 3)
    cluster.wait_pods("ray", 3, "Running")


def test_with_the_autoscaler_the_gang_is_the_minimum(cluster):
    cluster.create(*ray_pods(cluster.create(ray_cluster("ray", 4, least=1, autoscaling=True))))
    cluster.wait_applications(5)
    cluster.admit_only_whole("ray", 2)
    assert "ray-head" in cluster.wait_pods("ray", 2, "Running")
    cluster.add_places(1)
    cluster.wait_pods("ray", 3, "Running")


def test_the_slots_go_at_once_when_the_owner_shrinks(cluster):
    cluster.add_places(3)
    ray = cluster.create(ray_cluster("ray", 2))
    cluster.create(ray_pods(ray)[0])
    cluster.wait_placeholders(2)
    cluster.change(ray, spec=ray_cluster("ray", 1)["spec"])
    cluster.wait_placeholders(1)
    assert cluster.holding() == ["ray-head"]


def ray_job(queue=None, **spec):
    own = {
        "rayClusterSpec": ray_cluster("", 1, queue=queue)["spec"],
        "submitterPodTemplate": template(queue=queue),
    }
    return RAY_JOB("job", own | spec)


def start_cluster(cluster, manifest):
    stored = cluster.create(manifest)
    cluster.create(*ray_pods(cluster.create(ray_cluster_of(stored))))
    return stored


@pytest.mark.parametrize("restart", [False, True])
def test_a_ray_jobs_submitter_has_its_room_held_against_work_that_waits(cluster, restart):
    stored = start_cluster(cluster, ray_job())
    cluster.admit_only_whole("job", 3)
    cluster.wait_pods("job", 2, "Running")
    cluster.wait_placeholders(1)
    cluster.let_a_second_pass()
    cluster.create(pod("next", memory=PLACE))
    if restart:
        cluster.restart_dibs()
    cluster.wait_reason("next", "Unschedulable")

    cluster.create(ray_submitter(stored))
    names = cluster.wait_pods("job", 3, "Running")
    assert cluster.node_of("next") is None
    cluster.set_status(stored, jobStatus="SUCCEEDED")
    cluster.finish(*(name for name in names if "x7k2p" not in name))
    cluster.wait_running("next")
    assert len(cluster.placeholders_ever_bound()) == 1


def test_a_ray_job_whose_cluster_would_fill_its_queue_takes_nothing(cluster):
    cluster.add_places(3)
    start_cluster(cluster, ray_job("small"))
    assert (
        cluster.wait_saying("job", r"and 1 x \(memory 1Gi\), more than queue root.small")["reason"]
        == "QuotaExceeded"
    )
    assert cluster.holding() == []


@pytest.mark.parametrize(
    "spec", [{"submissionMode": "SidecarMode"}, {"submitterPodTemplate": template(queue="other")}]
)
def test_no_room_is_held_in_a_queue_that_no_submitter_will_come_to(cluster, spec):
    cluster.add_places(2)
    start_cluster(cluster, ray_job("small", **spec))
    cluster.wait_pods("job", 2, "Running")
