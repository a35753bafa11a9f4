"""An error while handling one application sets that one aside, and the others go on."""

import pytest

from tests.integration.books import books
from tests.integration.faults.constants import with_constant
from tests.integration.faults.proxy import BIND, POD_LIST, STATUS
from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, names
from tests.integration.manifests import pod, queue, queue_file

GIB = 2**30
QUEUES = queue_file(queue("default"))
BUG = """
import {module} as module
real = module.{function}
def broken(*args):
    if {condition}:
        raise ValueError("broken on purpose")
    return real(*args)
module.{function} = broken
"""
BUGS = {
    "apply": ("dibs_core.lifecycle.pods", "pod_changed", "args[1].application == 'bad' and args[1].gang"),
    "reconcile": ("dibs_core.lifecycle.gangs", "advance", "args[1].app.key[1] == 'bad'"),
    "earmark": ("dibs_core.planning.earmarks.plan", "Plan._work_out", "args[1].app.key[1] == 'bad'"),
    "write": ("dibs_shim.writes.binds", "_binding", "args[0].pod.application == 'bad'"),
    "always": ("dibs_core.lifecycle.applications", "reconcile", "args[1].key[1] == 'bad'"),
    "marked": ("dibs_core.lifecycle.pods", "pod_changed", "args[1].queue == 'bug' and not args[1].problem"),
}


@pytest.fixture
def buggy(start, tmp_path):
    def buggy(bug):
        module, function, condition = BUGS[bug]
        text = BUG.format(module=module, function=function, condition=condition)
        (tmp_path / "sitecustomize.py").write_text(text)
        dibs = start(queues=QUEUES, env={"PYTHONPATH": str(tmp_path)})
        dibs.has_injected_bugs = True
        return dibs

    return buggy


def failed_checks(dibs):
    """The core's audit is among these."""
    checks = dibs.get("/ws/v1/scheduler/healthcheck").json()["HealthChecks"]
    assert "books" in [check["Name"] for check in checks]
    return [check["Name"] for check in checks if not check["Succeeded"]]


@pytest.mark.parametrize("bug", ["apply", "reconcile", "earmark", "write"])
def test_the_others_go_on_without_a_new_list_or_a_new_lease(cluster, proxy, promises, buggy, bug):
    promises.passed.add("bad")
    cluster.add_nodes(3)
    dibs = buggy(bug)
    cluster.create(pod("old", activeDeadlineSeconds=600, **WHOLE_NODE))
    cluster.wait_running("old")
    lists = proxy.count(POD_LIST)

    # Only a gang that has to wait gets an earmark.
    size = 3 if bug == "earmark" else 2
    cluster.create(*gang("bad", size))
    for name in names("bad", size):
        cluster.wait_reason(name, "SetAside", "submit it again")
    cluster.create(*gang("good", 2))

    cluster.wait_running(*names("good", 2))
    assert cluster.wait_event("bad-0", "SetAside")["type"] == "Warning"
    why = dibs.get(f"/ws/v1/dibs/why?namespace={cluster.namespace}&pod=bad-0")
    assert b"SetAside" in why.data
    assert books(dibs)["root.default"]["memory"] == 3 * GIB
    assert (failed_checks(dibs), dibs.get("/healthz").status) == (["isolation"], 200)
    assert (dibs.metric("dibs_application_faults_total"), proxy.count(POD_LIST)) == (1, lists)
    assert dibs.metric("dibs_applications_set_aside") == dibs.metric("dibs_leader") == 1
    assert "broken on purpose" in dibs.log

    cluster.delete("Pod", *names("bad", size))
    cluster.wait_for(lambda: not failed_checks(dibs))


def test_after_a_second_fault_its_pods_only_take_room(cluster, buggy):
    cluster.add_nodes(2)
    cluster.create(pod("runs", app="bad", nodeName="node-1", **WHOLE_NODE), pod("waits", app="bad"))
    dibs = buggy("always")

    cluster.create(pod("a", **WHOLE_NODE), pod("b", **WHOLE_NODE))

    cluster.wait_reason("waits", "SetAside")
    cluster.wait_reason("b", "Unschedulable")
    assert cluster.node_of("a") == "node-2"
    assert [books(dibs)[place]["memory"] for place in ("nodes", "root.default")] == [2 * GIB, GIB]
    assert (dibs.metric("dibs_application_faults_total"), failed_checks(dibs)) == (2, ["isolation"])


def test_a_standby_sets_aside_without_writing_and_then_leads(cluster, proxy, promises, buggy):
    promises.passed.add("bad")
    cluster.add_nodes(2)
    leader = cluster.start_dibs(queues=QUEUES)
    standby = buggy("apply")
    cluster.create(*gang("bad", 3))
    cluster.wait_for(lambda: "rebuilt the books" in standby.log)
    assert proxy.count("^(?!GET)") == 0

    leader.stop()
    cluster.create(pod("good", **WHOLE_NODE))

    cluster.wait_running("good")
    cluster.wait_reason("bad-0", "SetAside")
    assert failed_checks(standby) == ["isolation"]


@pytest.mark.parametrize("whose", ["its own", "another's"])
def test_a_fault_while_a_gang_is_being_admitted(cluster, proxy, promises, buggy, whose):
    cluster.add_nodes(3)
    dibs = buggy("marked")
    held = proxy.hang(BIND)
    cluster.create(driver("etl", 2))
    cluster.wait_for(lambda: held.hits == 2)

    cluster.create(pod("trigger", queue="bug", app="etl" if whose == "its own" else "bad"))
    cluster.wait_for(lambda: "rebuilt the books" in dibs.log)
    held.lift()

    if whose == "its own":
        promises.passed.add("etl")
        cluster.wait_reason("etl-driver", "SetAside")
        cluster.wait_placeholders(0)
        cluster.create(*gang("next", 3))
        cluster.wait_running(*names("next", 3))
    else:
        cluster.wait_running("etl-driver")
        cluster.wait_placeholders(2)
        assert dibs.metric("dibs_placeholders_created_total") == 2
    assert failed_checks(dibs) == ["isolation"]


def test_a_bind_in_flight_keeps_its_room_in_the_new_books_until_it_is_refused(cluster, proxy, buggy):
    cluster.add_nodes(1)
    dibs = buggy("marked")
    held = proxy.hang("/first/binding", then=403)
    cluster.create(pod("first", **WHOLE_NODE))
    cluster.wait_for(lambda: held.hits)
    cluster.create(pod("trigger", queue="bug"), pod("second", **WHOLE_NODE))
    cluster.wait_reason("second", "Unschedulable", "first")
    assert (proxy.count(BIND), dibs.metric("dibs_application_faults_total")) == (1, 1)

    proxy.answer("/first/binding", 403)
    held.lift()

    cluster.wait_running("second")
    cluster.wait_for(lambda: cluster.reason("first") in ("BindRefused", "Unschedulable"))
    assert failed_checks(dibs) == ["isolation"]


def test_healthz_shows_starved_work_and_fails_when_it_lasts(cluster, start, tmp_path):
    with_constant(tmp_path, "dibs_shim.runtime.replica", "STARVED_SECONDS", 0.1)
    env = with_constant(tmp_path, "dibs_shim.runtime.replica", "STUCK_SECONDS", 2)
    with (tmp_path / "sitecustomize.py").open("a") as file:
        file.write(
            "from dibs_core.cycle import Cycle\n"
            "real = Cycle.run\n"
            "Cycle.run = lambda self, *args: real(self, *args) or bool(self._ctx.registry.unbound)\n"
        )
    dibs = start(env=env)
    cluster.create(pod("endless"))

    def starved():
        answer = dibs.get("/healthz")
        return b"starvation: busy for" in answer.data and answer.status

    assert cluster.wait_for(starved) == 200
    cluster.wait_for(lambda: starved() == 503)
    cluster.delete("Pod", "endless")
    cluster.wait_for(lambda: not starved())


def test_a_status_patch_that_hangs_holds_up_no_other_namespace(cluster, proxy, start, tmp_path):
    cluster.add_namespace("elsewhere")
    start(env=with_constant(tmp_path, "dibs_shim.api.client", "TIMEOUT", 600))
    held = proxy.hang(STATUS.replace(".*", f".*/{cluster.namespace}/.*"))
    cluster.create(pod("slow"))
    cluster.wait_for(lambda: held.hits)

    cluster.create(pod("other", namespace="elsewhere"))

    cluster.wait_reason("other", "Unschedulable")
    held.lift()
    cluster.wait_reason("slow", "Unschedulable")
    assert held.hits == 1
