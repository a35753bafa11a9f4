import pytest

from dibs_core.records import Reason
from tests.core.builders import config, gang, pods
from tests.core.cluster import Cluster
from tests.integration.manifests import pod
from tests.shim.world import World

NOTEBOOK = {"component": "singleuser-server"}
GPU = "nvidia.com/gpu"


def read(restart_policy, given=None, labels=None, phase="Pending", **spec):
    manifest = pod("p", restartPolicy=restart_policy, **spec) | {"status": {"phase": phase}}
    manifest["metadata"] |= {"labels": labels or {}, "annotations": {"dibs/class": given} if given else {}}
    return World().read(manifest)


@pytest.mark.parametrize(
    ("restart_policy", "given", "labels", "finite"),
    [
        ("Never", None, None, True),
        ("OnFailure", None, {"component": "hub"}, True),
        ("Always", None, None, False),
        ("Never", "service", None, False),
        ("Always", "batch", None, True),
        ("OnFailure", None, NOTEBOOK, False),
        ("OnFailure", None, {"app.kubernetes.io/component": "singleuser-server"}, False),
        ("OnFailure", "batch", NOTEBOOK, True),
    ],
)
def test_class_says_what_is_finite(restart_policy, given, labels, finite):
    record = read(restart_policy, given, labels)
    assert (record.finite, record.problem) == (finite, None)


@pytest.mark.parametrize(("restart_policy", "given"), [("Never", "service"), ("Always", "batch")])
def test_whether_a_pod_has_done_its_work_does_not_depend_on_its_class(restart_policy, given):
    record = read(restart_policy, given, phase="Succeeded", nodeName="a")
    assert record.completed == (restart_policy == "Never")


def test_unknown_class_keeps_a_pod_pending_but_closes_no_node():
    problem = read("Never", "Service").problem
    assert (problem.reason, "batch or service, not 'Service'" in problem.message) == (
        Reason.UNSUPPORTED,
        True,
    )
    assert read("Never", "Service", nodeName="a").problem is None


def test_notebooks_start_beside_a_gang_that_would_need_the_first_to_end():
    cluster = Cluster(config(properties={"dibs.runtime.max": "1h"}))
    cluster.add_nodes(4, **{GPU: 8})
    notebook = pods(**{GPU: 1}).having(finite=read("OnFailure", labels=NOTEBOOK).finite)
    notebooks = [cluster.submit(notebook)]
    whole_pool = cluster.submit(gang(4, **{GPU: 8}))
    notebooks += [cluster.submit(notebook) for _ in range(3)]
    cluster.advance(7200)
    assert [job.placed for job in notebooks] == [1] * 4

    cluster.delete(*notebooks)
    assert whole_pool.placed == 4


def test_marking_a_running_pod_as_a_service_frees_the_room_kept_beside_it():
    cluster = Cluster()
    cluster.add_nodes(2, cpu=1)
    first, _, held = (
        cluster.submit(work) for work in (pods(cpu=1), gang(2, cpu=1), pods(cpu=1).having(finite=False))
    )
    assert held.placed == 0
    cluster.change(first.pods[0], finite=False)
    cluster.advance(2)
    assert held.placed == 1
