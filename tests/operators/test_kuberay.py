import pytest

from tests.integration.manifests import YK, pod
from tests.integration.workloads.cluster import PLACE, PLAIN
from tests.integration.workloads.kinds import RAY_JOB, VOLCANO_GROUP
from tests.integration.workloads.owners import ray_cluster, template

GANG = {"ray.io/gang-scheduling-enabled": "true"}


@pytest.fixture(scope="module", params=["", "volcano", "scheduler-plugins", "yunikorn", "kai-scheduler"])
def mode(operators, request):
    operators.kuberay(request.param)
    return request.param


def ray(mode, name, workers, queue=PLAIN, **options):
    """Inference is off in each mode that declares a gang itself."""
    if mode in ("", "kai-scheduler"):
        return ray_cluster(name, workers, **options)
    labels = GANG | ({YK + "app-id": name, YK + "queue": queue} if mode == "yunikorn" else {})
    return ray_cluster(name, workers, owner_labels=labels, queue=queue, **options)


def scale(cluster, mode, owner, workers, **options):
    cluster.change(owner, spec=ray(mode, owner["metadata"]["name"], workers, **options)["spec"])


def test_of_two_clusters_of_three_on_four_places_one_runs_and_the_other_holds_nothing(cluster, mode):
    cluster.add_places(4)
    first = cluster.create(ray(mode, "first", 2))
    cluster.wait_pods("first", 3, "Running")
    second = cluster.create(ray(mode, "second", 2))
    cluster.wait_short("second", 1)
    cluster.restart_dibs()
    cluster.remove(first)
    cluster.wait_pods("second", 3, "Running")
    cluster.wait_for(lambda: cluster.read(second)["status"].get("state") == "ready")
    assert cluster.events(reason="PlaceholderMismatch") == []


def test_a_lost_worker_is_replaced_before_work_that_waited(cluster, mode):
    cluster.create(ray(mode, "ray", 1, hosts=2))
    cluster.admit_only_whole("ray", 3)
    cluster.wait_pods("ray", 3, "Running")
    cluster.create(pod("next", memory=PLACE))
    lost = cluster.holding("ray-workers")[0]
    cluster.delete("Pod", lost)
    cluster.wait_gone(lost)
    cluster.wait_pods("ray", 3, "Running")
    assert cluster.node_of("next") is None


def test_workers_above_the_minimum_start_singly_and_give_their_room_back(cluster, mode):
    cluster.add_places(3)
    owner = cluster.create(ray(mode, "ray", 1))
    cluster.wait_pods("ray", 2, "Running")
    scale(cluster, mode, owner, 2, least=1)
    cluster.wait_pods("ray", 3, "Running")
    cluster.create(pod("next", memory=PLACE))
    scale(cluster, mode, owner, 1)
    cluster.wait_running("next")


def test_an_autoscaling_clusters_gang_is_its_minimum(cluster, mode):
    # The autoscaler's container adds 512Mi to the head. KubeRay leaves it out of the task groups.
    queue = "root.adjust" if mode == "yunikorn" else PLAIN
    cluster.create(ray(mode, "ray", 3, queue, least=1, autoscaling=True, memory="512Mi"))
    cluster.wait_applications(4)
    cluster.add_places(1)
    cluster.wait_saying("ray", "fits? now")
    assert cluster.holding() == []
    cluster.add_places(1, memory="512Mi")
    cluster.wait_pods("ray-head", 1, "Running")
    cluster.wait_pods("ray-workers", 1, "Running")


def test_a_ray_jobs_cluster_starts_whole_and_its_submitter_follows(cluster, mode):
    if mode in ("scheduler-plugins", "kai-scheduler"):
        pytest.skip("KubeRay refuses RayJobs in this mode")
    inner = ray(mode, "job", 1)
    spec = {
        "entrypoint": "true",
        "rayClusterSpec": inner["spec"],
        "submitterPodTemplate": template(queue=PLAIN if mode else None),
    }
    cluster.create(RAY_JOB("job", spec, labels=inner["metadata"]["labels"]))
    cluster.add_places(1)
    cluster.wait_saying("job", "fits? now|minResources")
    assert cluster.holding() == []
    cluster.add_places(2)
    cluster.wait_pods("job", 3, "Running")
    cluster.wait_placeholders(0)
    if mode == "volcano":
        cluster.wait_for(lambda: cluster.all(VOLCANO_GROUP)[0]["status"]["phase"] == "Running")


def test_a_suspended_cluster_gives_its_room_back_and_resumes_whole(cluster, mode):
    cluster.add_places(3)
    owner = cluster.create(ray(mode, "ray", 2))
    cluster.wait_pods("ray", 3, "Running")
    cluster.create(pod("next", memory=PLACE))
    cluster.change(owner, spec={"suspend": True})
    cluster.wait_running("next")
    cluster.wait_for(lambda: cluster.read(owner)["status"].get("state") == "suspended")

    cluster.change(owner, spec={"suspend": False})
    cluster.wait_short("ray", 2)
    cluster.finish("next")
    cluster.wait_pods("ray", 3, "Running")
