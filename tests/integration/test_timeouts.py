from tests.integration.books import wait_for_empty_books
from tests.integration.manifests import gang, pod

ONE_SECOND = "placeholderTimeoutInSeconds=1"


def test_unused_placeholders_expire_and_the_running_member_stays(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.start_dibs()
    driver, late, _ = gang("etl", 3, memory="1Gi", policy="placeholderTimeoutInSeconds=2")
    cluster.create(driver)
    cluster.wait_running("etl-0")
    cluster.create(pod("other", memory="1Gi"))

    cluster.wait_running("other")
    cluster.wait_placeholders(0)
    assert len(cluster.history.placeholders()) == 2
    cluster.create(late)
    cluster.wait_running("etl-0", "etl-1")


def test_soft_schedules_the_pods_singly_once_the_time_is_up(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.create(pod("busy", memory="1Gi"))
    cluster.start_dibs()
    cluster.wait_running("busy")
    cluster.create(*gang("soft", 2, memory="1Gi", policy=f"{ONE_SECOND} gangSchedulingStyle=Soft"))

    cluster.wait_pods("soft", 1, "Running")
    [left] = cluster.wait_pods("soft", 1, "Pending")
    cluster.finish("busy")
    cluster.wait_running(left)


def test_hard_fails_the_pods_but_only_once_their_turn_has_come(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.create(pod("busy", memory="1Gi"))
    dibs = cluster.start_dibs()
    cluster.wait_running("busy")
    hard = {"memory": "1Gi", "policy": f"{ONE_SECOND} gangSchedulingStyle=Hard"}
    cluster.create(
        *gang("first", 2, **hard | {"policy": "placeholderTimeoutInSeconds=2 gangSchedulingStyle=Hard"})
    )
    cluster.create(*gang("second", 2, **hard), *gang("third", 2, memory="1Gi"))

    failed = ["first-0", "first-1", "second-0", "second-1"]
    cluster.wait_phase("Failed", *failed)
    assert {cluster.pod(name)["status"]["reason"] for name in failed} == {"ResourceReservationTimeout"}
    assert cluster.history.when_freed("first-0") < cluster.history.when_freed("second-0")
    assert cluster.history.binds() == ["busy"]

    cluster.finish("busy")
    cluster.finish("third-0", "third-1")
    wait_for_empty_books(cluster, dibs)
