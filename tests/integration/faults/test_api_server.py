import json

import pytest

from tests.integration.faults.constants import with_constant
from tests.integration.faults.proxy import (
    ALL_BUT_LEASE_AND_CLOCK,
    BIND,
    CREATE,
    DELETE,
    EVENT,
    POD_LIST,
    POD_WATCH,
    STATUS,
    WRITE,
)
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names, start_workers, uids
from tests.integration.history import is_placeholder, scheduled_condition
from tests.integration.manifests import pod


def run_both_gangs(cluster):
    """Takes every kind of write: the first gang has placeholders, and the second must wait for it."""
    cluster.wait_running("first-driver")
    start_workers(cluster, "first", 2)
    cluster.wait_reason("second-0", "Unschedulable")
    cluster.finish("first-driver", *names("first", 2))
    cluster.wait_running(*names("second", 3))
    assert len(uids(c.pod for c in cluster.history.changes() if is_placeholder(c.pod))) == 2


def submit_both_gangs(cluster):
    cluster.add_nodes(4)
    cluster.create(driver("first", 2), *gang("second", 3))


@pytest.mark.parametrize("fault", ["429", "500", "lost reply"])
def test_every_kind_of_write_is_repeated_until_its_answer_is_definite(cluster, proxy, start, fault):
    inject = {
        "429": lambda pattern: proxy.answer(pattern, 429, retry_after=1, times=1),
        "500": lambda pattern: proxy.answer(pattern, 500, times=3),
        "lost reply": lambda pattern: proxy.drop_reply(pattern, times=3),
    }[fault]
    faults = [inject(pattern) for pattern in (CREATE, BIND, DELETE, STATUS, EVENT)]
    dibs = start()

    submit_both_gangs(cluster)
    run_both_gangs(cluster)

    real = ["first-driver", *names("first", 2), *names("second", 3)]
    cluster.wait_for(lambda: len(cluster.events(reason="Scheduled")) >= len(real))
    assert sorted(event["involvedObject"]["name"] for event in cluster.events(reason="Scheduled")) == sorted(
        real
    )
    assert all(fault.hits for fault in faults)
    assert dibs.metric("dibs_api_errors_total", code=fault.replace("lost reply", "0")) > 0
    assert dibs.metric("dibs_bind_failures_total") == dibs.metric("dibs_placeholder_refusals_total") == 0


def test_room_stays_charged_while_the_server_hangs(cluster, proxy, start, tmp_path):
    cluster.add_nodes(1)
    start(env=with_constant(tmp_path, "dibs_shim.api.client", "TIMEOUT", 2))
    hang = proxy.hang(BIND)
    cluster.create(pod("first", **WHOLE_NODE))
    cluster.wait_for(lambda: hang.hits)

    cluster.create(pod("second", **WHOLE_NODE))
    cluster.wait_reason("second", "Unschedulable")
    cluster.wait_for(lambda: hang.hits >= 2, "dibs to give up on the call and make it again")
    hang.lift()

    cluster.wait_running("first")
    assert proxy.count("second/binding") == 0


def test_a_refusal_after_a_bind_in_doubt_frees_no_room(cluster, proxy, start):
    cluster.add_nodes(1)
    dibs = start()
    proxy.answer(BIND, 504, times=1)
    refusal = proxy.answer("first/binding", 403)
    cluster.create(pod("first", **WHOLE_NODE), pod("second", **WHOLE_NODE))
    cluster.wait_for(lambda: refusal.hits == 2)

    # The attempt that timed out lands after all.
    cluster.bind("first", "node-1")

    cluster.wait_running("first")
    assert dibs.metric("dibs_bind_failures_total") == 0
    assert proxy.count("second/binding") == 0


def test_scheduling_goes_on_after_the_api_server_restarts(cluster, proxy, start):
    # Without a lease, which would end the process if the server took over 10 s to return.
    arguments = [argument for argument in cluster.release.arguments if argument != "--leader-elect"]
    cluster.dibs_identity = lambda: (None, arguments)
    start()
    held = proxy.hang(BIND, after=1)
    submit_both_gangs(cluster)
    cluster.wait_for(lambda: held.hits)

    cluster.control_plane.stop_api_server()
    held.lift()
    cluster.control_plane.start_api_server()

    run_both_gangs(cluster)


def test_a_cut_watch_resumes_where_it_was(cluster, proxy, start):
    start()
    muted = proxy.mute_watches()
    submit_both_gangs(cluster)

    proxy.cut_watches()
    muted.lift()

    run_both_gangs(cluster)
    assert proxy.count(POD_LIST) == 1


def test_an_expired_watch_lists_again_and_drops_what_vanished(cluster, proxy, start):
    cluster.add_nodes(3)
    dibs = start()
    cluster.create(pod("vanishes", **WHOLE_NODE), pod("reborn", **WHOLE_NODE))
    cluster.wait_running("vanishes", "reborn")
    muted = proxy.mute_watches(POD_WATCH)
    cluster.delete("Pod", "vanishes", "reborn", gracePeriodSeconds=0)
    cluster.create(pod("reborn", **WHOLE_NODE), *gang("unseen", 2))

    proxy.expire()
    proxy.cut_watches(POD_WATCH)
    muted.lift()

    cluster.wait_running("reborn", *names("unseen", 2))
    assert dibs.metric("dibs_lists_total", kind="pods") == 2


def test_nothing_is_decided_from_the_stale_half_of_a_new_list(cluster, proxy, start):
    start()
    cluster.create(pod("waiting", **WHOLE_NODE))
    cluster.wait_reason("waiting", "Unschedulable")
    slow = proxy.hang(POD_LIST)
    proxy.expire()
    proxy.cut_watches(POD_WATCH)
    cluster.wait_for(lambda: slow.hits)

    cluster.create(pod("theirs", schedulerName="other", nodeName="node-1", **WHOLE_NODE))
    cluster.add_nodes(1)
    cluster.wait_running("theirs")
    slow.lift()

    cluster.wait_reason("waiting", "Unschedulable", "memory")
    assert proxy.count(WRITE) == 0


def test_a_late_message_cannot_overwrite_a_bind(cluster, proxy, start):
    start()
    late = proxy.hang(STATUS)
    cluster.create(pod("quick"))
    cluster.wait_for(lambda: late.hits)
    cluster.add_nodes(1)
    cluster.wait_running("quick")

    late.lift()

    cluster.wait_for(lambda: any("quick/status" in line for line in proxy.answered))
    assert scheduled_condition(cluster.pod("quick"))["status"] == "True"


def test_binds_do_not_wait_for_messages(cluster, proxy, start):
    cluster.add_nodes(1)
    start()
    stuck = proxy.hang(f"{STATUS}|{EVENT}")
    cluster.create(*(pod(f"huge-{index}", memory="9Gi") for index in range(40)))
    cluster.wait_for(lambda: stuck.hits)

    cluster.create(*(pod(name) for name in names("small", 10)))

    cluster.wait_running(*names("small", 10))
    stuck.lift()
    cluster.wait_for(lambda: len(cluster.events()) == 50, "one event on each pod")


def test_an_idle_scheduler_makes_no_calls(cluster, proxy, start):
    cluster.add_nodes(1)
    dibs = start()
    cluster.create(pod("huge", memory="9Gi"))
    cluster.wait_event("huge", "Unschedulable")

    def activity_after_a_renewal():
        renewals = proxy.count("^PUT")
        cluster.wait_for(lambda: proxy.count("^PUT") > renewals)
        return proxy.count(ALL_BUT_LEASE_AND_CLOCK), dibs.metric("dibs_cycle_duration_seconds_count")

    assert activity_after_a_renewal() == activity_after_a_renewal()


@pytest.mark.parametrize("source", ["list", "watch"])
def test_an_unreadable_bound_pod_closes_its_node_and_stops_nothing(cluster, proxy, start, source):
    def garble(line):
        document = json.loads(line)
        for item in document.get("items") or [document.get("object", {})]:
            if item.get("metadata", {}).get("name") == "strange":
                item["spec"]["containers"] = "from a later Kubernetes"
        return json.dumps(document).encode()

    proxy.rewrite = garble
    cluster.add_nodes(2)
    dibs = start() if source == "watch" else None
    cluster.create(pod("strange", schedulerName="other", nodeName="node-1"))
    dibs = dibs or start()

    cluster.create(pod("first", **WHOLE_NODE), pod("second", **WHOLE_NODE))

    assert cluster.wait_bound("first") == "node-2"
    cluster.wait_reason("second", "Unschedulable")
    assert f'"name": "{cluster.namespace}/strange", "error": "spec.containers' in dibs.log
    cluster.delete("Pod", "strange", gracePeriodSeconds=0)
    assert cluster.wait_bound("second") == "node-1"


def test_a_rotated_token_is_taken_up(cluster, proxy, tmp_path):
    cluster.add_nodes(1)
    token = tmp_path / "token"
    token.write_text(cluster.release.token + "\n")
    kubeconfig = cluster.release.write_kubeconfig(proxy.url)
    config = json.loads(kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token)}
    kubeconfig.write_text(json.dumps(config))
    dibs = cluster.start_dibs(kubeconfig=kubeconfig)

    token.write_text(cluster.control_plane.service_account_token("dibs", "dibs"))
    proxy.revoked.add(cluster.release.token)
    cluster.create(pod("a"))

    cluster.wait_running("a")
    assert dibs.metric("dibs_bind_failures_total") == 0


def test_healthz_fails_while_a_watch_and_the_loop_are_stuck(cluster, proxy, start, tmp_path):
    dibs = start(env=with_constant(tmp_path, "dibs_shim.runtime.replica", "STUCK_SECONDS", 1))

    def health():
        return dibs.get("/healthz").data.decode()

    failing = proxy.answer(POD_LIST, 500)
    proxy.expire()
    proxy.cut_watches(POD_WATCH)
    cluster.wait_for(lambda: failing.hits)
    cluster.add_nodes(1)

    cluster.wait_for(lambda: "loop: no decision for" in health())
    assert "/api/v1/pods: injected fault" in health()
    assert dibs.get("/healthz").status == 503
    failing.lift()
    cluster.wait_for(lambda: "loop: ok" in health() and "injected" not in health())


def test_decisions_do_not_run_ahead_of_a_slow_server(cluster, proxy, start, tmp_path):
    cluster.add_nodes(1)
    dibs = start(env=with_constant(tmp_path, "dibs_shim.runtime.loop", "_MOST_CALLS", 1))
    slow = proxy.hang(BIND)
    cluster.create(pod("first"))
    cluster.wait_for(lambda: slow.hits)

    cluster.create(pod("second"), pod("marker", cpu=1, schedulerName="other", nodeName="node-1"))

    cluster.wait_for(lambda: dibs.metric("dibs_nodes_allocated", resource="cpu"))
    assert dibs.metric("dibs_writes_in_flight") == 1
    slow.lift()
    cluster.wait_running("first", "second")


@pytest.mark.parametrize("empty", [{}, {"items": None}], ids=["left out", "null"])
def test_an_empty_list_needs_no_items(cluster, proxy, start, empty):
    emptied = []

    def strip(line):
        document = json.loads(line)
        if document.get("kind", "").endswith("List") and not document.get("items"):
            emptied.append(document["kind"])
            document = {"metadata": document["metadata"], **empty}
        return json.dumps(document).encode()

    proxy.rewrite = strip
    cluster.add_nodes(1)
    start()

    cluster.create(pod("a"))

    cluster.wait_running("a")
    assert {"PodList", "ValidatingAdmissionPolicyList"} <= set(emptied)
