"""The accounts of real processes, against sums worked out from the pods."""

import gzip
import json
import time
from base64 import b64decode
from collections import Counter
from datetime import datetime

import pytest

from dibs.sandbox.gpus import H100
from tests.integration.chart import NAMESPACE
from tests.integration.claim_log import with_gpus
from tests.integration.devices import GPUS, claiming
from tests.integration.history import name_of
from tests.integration.manifests import job, pod, priority_class, queue, queue_file


def stored(cluster):
    return cluster.get("ConfigMap", "dibs-usage", NAMESPACE)


def core_seconds(cluster):
    """By queue, read as the manual describes it."""
    days = {}
    found = cluster.items("ConfigMap", NAMESPACE, labelSelector="dibs/usage")
    for configmap in sorted(found, key=name_of, reverse=True):
        days |= {key: text for key, text in configmap.get("binaryData", {}).items() if key[0].isdigit()}
    sums = Counter()
    for text in days.values():
        for path, _, _, _, total, _, _ in json.loads(gzip.decompress(b64decode(text))):
            sums[path] += total["cpu"] / 1000
    return sums


def seconds_run(pod):
    (container,) = pod["status"]["containerStatuses"]
    times = pod["status"]["startTime"], container["state"]["terminated"]["finishedAt"]
    start, end = map(datetime.fromisoformat, times)
    return (end - start).total_seconds()


def logged(dibs, event):
    return [line for line in map(json.loads, dibs.log.splitlines()) if line["event"] == event]


def usage_check(dibs):
    answer = dibs.get("/healthz")
    assert answer.status == 200
    return dict(line.split(": ", 1) for line in answer.data.decode().splitlines())["usage"]


def test_accounts_match_the_pods_across_a_handover_and_kills(cluster):
    cluster.add_nodes(1)
    names = ("before", "gap", "throughout")
    queues = queue_file(*map(queue, names))
    first, second = cluster.start_dibs(queues), cluster.start_dibs(queues)
    cluster.create(*(pod(name, queue=f"root.{name}", cpu=1) for name in names))
    cluster.wait_running(*names)

    def let_run():
        """Counting a stretch twice, or not at all, must be more than timestamps' whole seconds can hide."""
        until = time.time() + 3.5
        cluster.wait_for(lambda: time.time() > until)

    let_run()
    cluster.finish("before")
    cluster.wait_for(lambda: logged(first, "an application ended"))
    assert first.stop() == 0
    cluster.wait_for(lambda: logged(second, "scheduling"))
    let_run()
    second.kill()
    cluster.finish("gap")
    third = cluster.start_dibs(queues)
    cluster.wait_for(lambda: logged(third, "an application ended"))
    let_run()
    third.kill()
    last = cluster.start_dibs(queues)
    cluster.wait_for(lambda: logged(last, "scheduling"))
    cluster.finish("throughout")
    cluster.wait_for(lambda: len(logged(last, "an application ended")) == 2)
    assert last.stop() == 0

    expected = {f"root.{name}": seconds_run(cluster.pod(name)) for name in names}
    assert core_seconds(cluster) == pytest.approx(expected, abs=1.7)
    lines = logged(first, "an application ended") + logged(last, "an application ended")
    assert {line["queue"]: 3600 * line["hours"]["cpu"] for line in lines} == pytest.approx(expected, abs=1.7)
    assert {line["outcome"] for line in lines} == {"Succeeded"}


def test_with_no_right_to_its_configmaps_dibs_warns_and_schedules(cluster):
    role = cluster.get("Role", "dibs", NAMESPACE)
    released = [rule for rule in role["rules"] if rule["resources"] == ["leases"]]
    cluster.patch("Role", "dibs", {"rules": released}, NAMESPACE)
    try:
        cluster.add_nodes(1)
        dibs = cluster.start_dibs()
        cluster.create(pod("a"))
        cluster.wait_running("a")
        assert "upgrade the chart" in usage_check(dibs)
        assert len(logged(dibs, "usage is not being stored in full; scheduling goes on")) == 1
        assert (dibs.stop(), stored(cluster)) == (0, None)
    finally:
        cluster.patch("Role", "dibs", {"rules": role["rules"]}, NAMESPACE)


def test_queues_deadline_is_set_before_the_bind_and_lets_a_start_be_promised(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.start_dibs(queue_file(queue("default"), properties={"dibs.runtime.max": "1h"}))
    cluster.create(job("open", 1, cpu=1), pod("brief", cpu=1, activeDeadlineSeconds=600))
    (name,) = cluster.wait_pods("open", 1, "Running")
    cluster.wait_running("brief")
    cluster.create(pod("next", cpu=2))

    cluster.wait_reason("next", "Unschedulable", "starts by")
    assert "3600 s at most" in cluster.wait_event(name, "DeadlineSet")["message"]
    bound = [c.pod for c in cluster.history.changes() if c.pod["spec"].get("nodeName")]
    assert {(name_of(p), p["spec"]["activeDeadlineSeconds"]) for p in bound} == {(name, 3600), ("brief", 600)}
    assert not cluster.events("brief", "DeadlineSet")


def test_a_claim_a_deleted_node_and_a_preemption_are_billed_after_a_kill(cluster):
    pools, properties = [{"name": "all"}], {"dibs.preemption.priority": "queue", "preemption.delay": "100ms"}
    file = queue_file(queue("default"), queue("lost"), pools=pools, properties=properties)
    with with_gpus(cluster) as claims:
        claims.add_nodes([H100] * 2)
        dibs = cluster.start_dibs(file)
        cluster.wait_for(lambda: stored(cluster))
        claimed = pod("claimed", cpu="100m", resourceClaims=claiming(template="one"))
        cores = cluster.get("Node", "node-1")["status"]["allocatable"]["cpu"]
        large = {"queue": "root.lost", "cpu": int(cores) - 1}
        cluster.create(claimed, pod("victim", **large), priority_class("urgent", 10))
        cluster.wait_running("claimed", "victim")
        until = time.time() + 3.5
        cluster.wait_for(lambda: time.time() > until)
        cluster.create(pod("urgent", priorityClassName="urgent", **large))
        cluster.wait_running("urgent")
        cluster.wait_for(lambda: len(stored(cluster)["binaryData"]) > 2)
        dibs.kill()
        until = time.time() + 3.5
        cluster.wait_for(lambda: time.time() > until)
        cluster.finish("claimed", "urgent")
        cluster.wait_for(lambda: claims.held() == {})
    seconds = seconds_run(cluster.pod("claimed"))
    cluster.kubectl("delete", "node", "node-1")

    rows = cluster.start_dibs(file).get("/ws/v1/dibs/usage?by=queue,pool").json()["rows"]
    assert [list(row["of"].values()) for row in rows] == [["root.default", "all"], ["root.lost", "all"]]
    assert rows[0]["used"][GPUS] * 3600 == pytest.approx(seconds, abs=1.7)
    assert rows[1]["preempted"]["cpu"] * 3600 / large["cpu"] > 3
