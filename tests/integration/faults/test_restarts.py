import re

from tests.integration.faults.promises import YUNIKORN_PLACEHOLDER
from tests.integration.faults.proxy import BIND, POD_LIST, WRITE
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names, start_workers, uids, workers
from tests.integration.history import is_placeholder, node_of
from tests.integration.manifests import pod


def kill_after_each_write(cluster, proxy, start, done):
    """Runs one dibs after the other, each for a single write. Returns how many it took."""

    def landed():
        return sum(bool(re.search(WRITE, line)) for line in proxy.answered)

    lives = 0
    while not done():
        lives += 1
        assert lives < 7, [line for line in proxy.answered if re.search(WRITE, line)]
        target = landed() + 1
        proxy.hang(WRITE, after=1)
        dibs = start()
        cluster.wait_for(lambda target=target: landed() == target, "the next write")
        dibs.kill()
        cluster.wait_for(lambda: not proxy.holding, "the proxy to drop the held writes")
        proxy.heal()
    return lives


def test_a_kill_after_every_step_of_admission_and_swap_loses_nothing(cluster, proxy, start):
    cluster.add_nodes(4)
    cluster.create(driver("first", 2), *gang("second", 2))

    lives = kill_after_each_write(cluster, proxy, start, lambda: cluster.node_of("first-driver"))
    assert lives == 5, "two creates and three binds"
    assert cluster.history.ever(node_of)[-1] == "first-driver"

    cluster.create(*workers("first", 2))
    lives = kill_after_each_write(cluster, proxy, start, lambda: all(map(cluster.node_of, names("first", 2))))
    assert lives == 4, "two deletes and two binds"
    assert len(uids(c.pod for c in cluster.history.changes() if is_placeholder(c.pod))) == 2

    start()
    cluster.finish("first-driver", *names("first", 2))
    cluster.wait_running(*names("second", 2))


def test_a_half_bound_gang_is_completed_before_older_work(cluster, proxy, start):
    cluster.add_nodes(3)
    cluster.create(pod("older", nodeSelector={"open": "yes"}, **WHOLE_NODE), *gang("half", 3))
    held = proxy.hang(BIND, after=1)
    dibs = start()
    cluster.wait_for(lambda: held.hits == 2 and cluster.history.binds())
    dibs.kill()
    for index in (1, 2, 3):
        cluster.patch("Node", f"node-{index}", {"metadata": {"labels": {"open": "yes"}}})
    cluster.wait_for(lambda: not proxy.holding)
    proxy.heal()

    start()

    cluster.wait_running(*names("half", 3))
    assert "older" not in cluster.history.binds()


def test_a_half_admitted_gang_that_no_longer_fits_gives_its_placeholders_back(cluster, proxy, start):
    cluster.add_nodes(3)
    cluster.create(driver("half", 2))
    held = proxy.hang(BIND, after=1)
    dibs = start()
    (taken,) = cluster.wait_for(lambda: held.hits and [p for p in cluster.placeholders() if node_of(p)])
    dibs.kill()
    cluster.delete("Node", next(name for name in ("node-1", "node-2") if name != node_of(taken)))
    cluster.wait_for(lambda: not proxy.holding)
    proxy.heal()

    start()

    cluster.wait_reason("half-driver", "Unschedulable")
    cluster.wait_for(lambda: not any(map(node_of, cluster.placeholders())))
    assert cluster.history.binds() == []


def test_placeholders_are_adopted_and_bound_pods_stay(cluster, start):
    cluster.add_nodes(3)
    dibs = start()
    cluster.create(driver("etl", 2))
    cluster.wait_running("etl-driver")
    before = uids(cluster.api.items("Pod"))
    dibs.kill()
    cluster.create(pod("late", **WHOLE_NODE))

    start()

    cluster.wait_reason("late", "Unschedulable")
    assert before < uids(cluster.api.items("Pod"))
    start_workers(cluster, "etl", 2)
    assert len(cluster.history.placeholders()) == 2


def test_yunikorns_placeholders_are_adopted(cluster, start):
    cluster.add_nodes(3)
    theirs = {"schedulerName": "yunikorn", "app": "etl", "group": "workers", **WHOLE_NODE}
    marked = {"annotations": {YUNIKORN_PLACEHOLDER: "true"}, "terminationGracePeriodSeconds": 0}
    cluster.create(
        driver("etl", 2, schedulerName="yunikorn", nodeName="node-1"),
        pod("tg-etl-workers-a1b2c3d4e5", nodeName="node-2", **theirs, **marked),
        pod("tg-etl-workers-f6g7h8i9j0", nodeName="node-3", **theirs, **marked),
    )

    start(args=["--scheduler-name=dibs", "--scheduler-name=yunikorn"])
    cluster.create(pod("etl-0", **theirs), pod("etl-1", **theirs))

    cluster.wait_running("etl-0", "etl-1")
    assert cluster.pods("tg-") == []
    assert cluster.history.placeholders() == []


def test_nothing_is_scheduled_before_every_list_is_in(cluster, proxy, start):
    cluster.add_nodes(1)
    cluster.create(pod("early"))
    slow = proxy.answer(r"^GET \S*/csinodes\?limit", 503)
    dibs = start(wait=False)

    cluster.wait_for(lambda: slow.hits >= 4 and proxy.count(POD_LIST))
    readiness = dibs.get("/readyz")
    assert (readiness.status, readiness.data) == (503, b"/apis/storage.k8s.io/v1/csinodes: injected fault\n")
    assert proxy.count(WRITE) == 0

    slow.lift()
    cluster.wait_running("early")
    assert dibs.ready()
