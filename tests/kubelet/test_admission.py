"""On nodes that are full, the real kubelet must admit every pod that dibs binds."""

from tests.integration.history import name_of
from tests.integration.manifests import group, job, pod, queue, queue_file

HALF, WHOLE = "500m", "1"


def driver(app):
    """With its three workers, it fills both nodes."""
    groups = [group("driver", 1, cpu=HALF), group("workers", 3, cpu=HALF)]
    return pod(f"{app}-driver", cpu=HALF, app=app, group="driver", groups=groups)


def workers(app):
    return [pod(f"{app}-{index}", cpu=HALF, app=app, group="workers") for index in range(3)]


def wait_admitted(cluster, count):
    """Waits until the kubelets have taken so many placeholders, and returns them."""
    cluster.wait_placeholders(count)
    cluster.wait_for(lambda: all("startTime" in each["status"] for each in cluster.placeholders()))
    return cluster.placeholders()


def test_a_pod_that_is_bound_beyond_a_nodes_room_is_refused_and_the_tests_see_it(cluster):
    refused = cluster.expect_refusals()
    cluster.create(pod("first", cpu=WHOLE, nodeName="node-1"))
    cluster.wait_running("first")
    cluster.create(pod("second", cpu=HALF, nodeName="node-1"))
    cluster.wait_phase("Failed", "second")
    cluster.sandbox.kubelet.stop(cluster)
    assert [refusal.partition(":")[0] for refusal in refused] == ["second"]


def test_late_workers_are_swapped_in_on_full_nodes_gang_after_gang(cluster):
    cluster.start_dibs()
    for app in ("first", "second", "third"):
        cluster.create(driver(app))
        wait_admitted(cluster, 3)
        cluster.create(*workers(app))
        names = cluster.wait_pods(app, 4, "Running")
        assert cluster.placeholders() == []
        cluster.delete("Pod", *names)


def test_a_pod_takes_the_room_of_one_that_its_deadline_ends(cluster):
    cluster.start_dibs()
    cluster.create(*(pod(f"timed-{index}", cpu=WHOLE, activeDeadlineSeconds=3) for index in range(2)))
    cluster.wait_bound("timed-1")
    cluster.create(job("next", 2, cpu=WHOLE, min_member=2))
    cluster.wait_pods("next", 2, "Running")
    assert {each["status"]["reason"] for each in cluster.pods("timed")} == {"DeadlineExceeded"}


def test_a_preemptor_is_bound_only_when_its_victims_have_used_their_grace_periods(cluster):
    queues = queue("owner", guaranteed={"cpu": 2}), queue("borrower")
    cluster.start_dibs(queue_file(*queues, properties={"preemption.delay": "100ms"}))
    cluster.create(*(pod(f"borrower-{i}", cpu=WHOLE, queue="borrower", lingers=3) for i in range(2)))
    victims = cluster.wait_pods("borrower", 2, "Running")
    cluster.create(job("owner", 4, cpu=HALF, queue="owner", min_member=4))
    preemptors = cluster.wait_pods("owner", 4, "Running")
    assert max(map(cluster.history.when_freed, victims)) < min(map(cluster.history.when_bound, preemptors))


def test_a_standby_takes_over_the_swaps_of_a_leader_that_is_killed(cluster):
    leader = cluster.start_dibs()
    cluster.start_dibs()
    cluster.create(driver("etl"))
    held = wait_admitted(cluster, 3)
    first, *others = workers("etl")
    cluster.create(pod("other", cpu=HALF), first)
    leader.kill()
    cluster.create(*others)
    cluster.wait_for(
        lambda: all(each["status"]["phase"] == "Running" for each in cluster.pods("etl")), timeout=90
    )
    assert cluster.node_of("other") is None
    assert sorted(cluster.history.placeholders()) == sorted(map(name_of, held))


def test_a_placeholder_runs_as_soon_as_it_has_a_user_which_only_the_fake_image_lacks(cluster):
    cluster.start_dibs()
    cluster.create(driver("etl"))
    held = wait_admitted(cluster, 3)[0]
    cluster.wait_for(lambda: "runAsNonRoot and image will run as root" in cluster.sandbox.kubelet.log)

    copy = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "copy"}, "spec": held["spec"]}
    # The user of the real pause image.
    copy["spec"]["securityContext"]["runAsUser"] = 65535
    copy["spec"]["containers"][0]["resources"] = {}
    cluster.create(copy)
    cluster.wait_running("copy")
