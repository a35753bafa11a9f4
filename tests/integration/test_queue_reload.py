"""The queue file changes under a running dibs."""

from tests.integration.manifests import gang, pod, queue, queue_file

SMALL = queue_file(queue("default", max={"memory": "1Gi"}))
LARGE = queue_file(queue("default", max={"memory": "3Gi"}))


def healthy(dibs):
    return dibs.get("/ws/v1/scheduler/healthcheck").json()["Healthy"]


def mount(directory, version, text):
    """Does what the kubelet does when a mounted ConfigMap changes."""
    (directory / version).mkdir()
    (directory / version / "queues.yaml").write_text(text)
    (directory / "..data_tmp").symlink_to(version)
    (directory / "..data_tmp").replace(directory / "..data")


def test_a_raised_quota_in_a_mounted_configmap_starts_a_waiting_gang(cluster, tmp_path):
    mount(tmp_path, "..1", SMALL)
    (tmp_path / "queues.yaml").symlink_to("..data/queues.yaml")
    cluster.add_nodes(3)
    cluster.start_dibs(args=["--queues", str(tmp_path / "queues.yaml")])
    cluster.create(*gang("train", 3, memory="1Gi"))
    assert "root.default" in cluster.wait_reason("train-0", "QuotaExceeded")

    mount(tmp_path, "..2", LARGE)
    cluster.wait_running("train-0", "train-1", "train-2")


def test_a_bad_file_keeps_the_old_tree_and_shows_in_log_metric_and_health_check(cluster):
    cluster.add_nodes(2)
    dibs = cluster.start_dibs(SMALL)
    cluster.create(pod("first", memory="1Gi"), pod("second", memory="1Gi"))
    cluster.wait_reason("second", "QuotaExceeded")
    assert healthy(dibs)

    spoilers = {
        "did you mean 'resources'?": lambda file: file.write_text(LARGE.replace("resources", "resorces")),
        "the file is empty": lambda file: file.write_text(""),
        "stops within a line": lambda file: file.write_text(SMALL[: SMALL.index("ault\n      resources")]),
        "cannot be read": lambda file: file.unlink(),
    }
    for cause, spoil in spoilers.items():
        spoil(dibs.queue_file)
        cluster.wait_for(lambda cause=cause: cause in dibs.log, f"the log to say: {cause}")
        assert dibs.metric("dibs_config_valid") == 0
        assert not healthy(dibs)
        assert cause in dibs.get("/ws/v1/scheduler/healthcheck").data.decode()
        assert dibs.get("/healthz").status == 200, "a restart would find no usable file"
    cluster.create(pod("third", memory="1Gi"))
    cluster.wait_reason("third", "QuotaExceeded", "root.default")
    assert cluster.history.binds() == ["first"]

    dibs.write_queues(LARGE)
    cluster.wait_running("second")
    assert dibs.metric("dibs_config_valid") == 1
    assert healthy(dibs)


def test_a_removed_queue_drains_and_an_added_one_takes_the_pods_that_waited_for_it(cluster):
    cluster.add_nodes(3)
    dibs = cluster.start_dibs(queue_file(queue("old")))
    cluster.create(pod("driver", app="etl", queue="old"), pod("early", queue="new"))
    cluster.wait_running("driver")
    cluster.wait_reason("early", "QueueRejected", "root.new does not exist")

    dibs.write_queues(queue_file(queue("new")))
    cluster.wait_running("early")
    cluster.create(pod("executor", app="etl", queue="old"), pod("late", queue="old"))
    cluster.wait_running("driver", "executor")
    cluster.wait_reason("late", "QueueRejected", "root.old was removed")
    assert dibs.get("/ws/v1/partition/default/queue/root.old").json()["status"] == "Draining"

    cluster.finish("driver", "executor")
    cluster.wait_for(lambda: dibs.get("/ws/v1/partition/default/queue/root.old").status == 404)
    dibs.write_queues(queue_file(queue("old"), queue("new")))
    cluster.wait_running("late")


def test_a_lowered_max_evicts_nothing_and_holds_new_work(cluster):
    cluster.add_nodes(3)
    dibs = cluster.start_dibs(LARGE)
    cluster.create(pod("a", memory="1Gi"), pod("b", memory="1Gi"))
    cluster.wait_running("a", "b")

    dibs.write_queues(SMALL)
    cluster.wait_for(lambda: dibs.metric("dibs_config_reloads_total", result="applied"))
    cluster.create(pod("c", memory="1Gi"))
    cluster.wait_reason("c", "QuotaExceeded")
    cluster.finish("a", "b")
    cluster.wait_running("c")
    assert cluster.history.when_freed("b") < cluster.history.when_bound("c")
    assert cluster.history.ever(lambda pod: "deletionTimestamp" in pod["metadata"]) == []


def test_work_that_waits_in_a_removed_queue_is_placed_anew(cluster):
    gpu = {"nvidia.com/gpu": 1}
    cluster.add_nodes(1, resources=gpu)
    dibs = cluster.start_dibs(queue_file(queue("old", max={"nvidia.com/gpu": 0})))
    cluster.create(pod("train", queue="old", resources=gpu), pod("plain", queue="old", memory="1Gi"))
    cluster.wait_running("plain")
    cluster.wait_reason("train", "QuotaExceeded", "nvidia.com/gpu")

    dibs.write_queues(queue_file(queue("default")))
    cluster.wait_running("train")
