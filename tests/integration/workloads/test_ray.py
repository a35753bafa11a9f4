"""A RayCluster is a gang of its head and its workers."""

from tests.integration.workloads.owners import ray_cluster
from tests.integration.workloads.stand_ins import ray_pods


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
