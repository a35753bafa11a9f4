import time

from tests.integration.chart import NAMESPACE
from tests.integration.faults.proxy import BIND, LEASE, POD_WATCH, WRITE
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names, start_workers
from tests.integration.manifests import pod, queue, queue_file


def lease(cluster):
    return cluster.get("Lease", "dibs", NAMESPACE)["spec"]


def leads(dibs):
    return dibs.metric("dibs_leader") == 1


def test_a_standby_is_warm_and_ready_but_writes_nothing(cluster, proxy, start):
    cluster.add_nodes(3)
    leader = cluster.start_dibs()
    standby = start()

    cluster.create(driver("etl", 2), pod("huge", memory="9Gi"))

    cluster.wait_running("etl-driver")
    cluster.wait_reason("huge", "Unschedulable")
    cluster.wait_for(lambda: standby.metric("dibs_nodes_allocated", resource="memory") == 3 * 2**30)
    assert (leads(leader), leads(standby), standby.get("/healthz").status) == (True, False, 200)
    assert proxy.count("^(?!GET)") == 0


def test_a_standby_answers_with_the_leaders_view(cluster):
    cluster.start_dibs(queues=queue_file(queue("leaders-own")))
    standby = cluster.start_dibs(queues=queue_file(queue("standbys-own")))

    answer = standby.get("/ws/v1/partition/default/queues")

    assert [child["queuename"] for child in answer.json()["children"]] == ["root.leaders-own"]
    assert answer.headers["Content-Type"].startswith("application/json")
    assert standby.get("/nothing").status == 404


def test_sigterm_finishes_the_calls_in_flight_and_hands_over(cluster, proxy, start):
    cluster.add_nodes(3)
    leader = start()
    standby = cluster.start_dibs()
    held = proxy.hang(BIND)
    cluster.create(*gang("train", 2))
    cluster.wait_for(lambda: held.hits == 2)

    began = time.monotonic()
    leader.ended_by_test = True
    leader.child.process.terminate()
    cluster.wait_for(lambda: "stopping" in leader.log)
    held.lift()

    cluster.wait_for(lambda: leads(standby))
    assert time.monotonic() - began < 3
    assert leader.wait() == 0
    assert sum("/binding" in line for line in proxy.answered) == 2
    cluster.create(pod("next", **WHOLE_NODE))
    cluster.wait_running("next", *names("train", 2))


def test_a_new_leader_counts_binds_that_its_watch_has_not_shown(cluster, proxy, start):
    cluster.create(pod("first", nodeSelector={"kubernetes.io/hostname": "node-1"}, **WHOLE_NODE))
    leader = cluster.start_dibs()
    standby = start()
    proxy.mute_watches(POD_WATCH)
    cluster.add_nodes(1)
    cluster.wait_running("first")

    assert leader.stop() == 0

    cluster.wait_for(lambda: standby.metric("dibs_cycle_duration_seconds_count"))
    assert standby.metric("dibs_nodes_allocated", resource="memory") == 2**30
    assert proxy.count(WRITE) == 0


def test_after_a_kill_the_standby_leads_within_20_seconds(cluster):
    cluster.add_nodes(3)
    leader = cluster.start_dibs()
    standby = cluster.start_dibs()
    cluster.create(driver("etl", 2))
    cluster.wait_running("etl-driver")

    leader.kill()

    assert standby.get("/").status == 503
    cluster.wait_for(lambda: leads(standby), timeout=20)
    start_workers(cluster, "etl", 2)
    assert lease(cluster)["leaseTransitions"] == 1


def test_a_leader_that_cannot_renew_stops_writing_before_its_lease_lapses(cluster, proxy, start):
    cluster.add_nodes(1)
    leader = start()
    standby = cluster.start_dibs()
    holder = lease(cluster)["holderIdentity"]
    proxy.hang(LEASE)
    failing = proxy.answer(BIND, 500)
    cluster.create(pod("waiting"))

    assert leader.wait() == 1

    assert failing.hits > 1
    assert "the lease was not renewed for 10 s" in leader.log
    assert (lease(cluster)["holderIdentity"], leads(standby)) == (holder, False)


def test_a_leader_whose_lease_is_taken_stops_at_once(cluster):
    leader = cluster.start_dibs()

    cluster.patch("Lease", "dibs", {"spec": {"holderIdentity": "someone-else"}}, NAMESPACE)

    assert leader.wait() == 1
    assert "the lease has gone to someone-else" in leader.log


def test_a_leader_that_stops_with_a_bind_unanswered_does_not_release_the_lease(cluster, proxy, start):
    cluster.add_nodes(1)
    leader = start()
    held = proxy.hang(BIND)
    cluster.create(pod("in-doubt"))
    cluster.wait_for(lambda: held.hits)

    assert leader.stop() == 0

    assert lease(cluster)["holderIdentity"]
