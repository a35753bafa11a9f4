"""The newest template decides, under Kubernetes' own controllers."""

import pytest

from tests.integration.history import node_of
from tests.integration.manifests import YK
from tests.integration.workloads.owners import replicated
from tests.integration.workloads.test_built_in import roll_out

PARALLEL = {"podManagementPolicy": "Parallel"}


def set_queue(cluster, kind, name, queue):
    cluster.patch(kind, name, {"spec": {"template": {"metadata": {"labels": {YK + "queue": queue}}}}})


def wait_queues(cluster, name, *queues):
    """Until the pods that run were admitted to these queues, and are charged to them."""

    def arrived():
        bound = [pod["metadata"] for pod in cluster.pods(name) if node_of(pod)]
        admitted = sorted(meta["annotations"]["dibs/queue"] for meta in bound)
        charged = sorted(row["queue"] for row in cluster.applications() for _ in range(row["bound"]))
        return admitted == charged == sorted(queues)

    cluster.wait_for(arrived, f"{name} to run in {queues}")


@pytest.mark.parametrize(
    ("kind", "spec"), [("Deployment", None), ("StatefulSet", None), ("StatefulSet", PARALLEL)]
)
def test_a_waiting_gang_whose_size_is_corrected_runs(cluster, kind, spec):
    cluster.add_places(3)
    cluster.create(replicated(kind, "web", 3, spec=spec, memory="64Gi", min_member="all"))
    cluster.wait_saying("web", "memory")
    roll_out(cluster, kind, "web", 3)


@pytest.mark.parametrize(
    "wrong", [{"dibs/min-member": "three"}, {"dibs/min-member": "30"}, {"dibs/topology": "no-such-label"}]
)
def test_a_waiting_deployment_whose_annotation_is_corrected_runs(cluster, wrong):
    cluster.add_places(4)
    manifest = replicated("Deployment", "web", 3, min_member=3)
    manifest["spec"]["template"]["metadata"]["annotations"] |= wrong
    cluster.create(manifest)
    cluster.wait_saying("web", ".")
    assert cluster.holding("web") == []
    roll_out(cluster, "Deployment", "web", 3, {"dibs/min-member": "3", "dibs/topology": None})


def test_a_waiting_deployment_follows_its_queue_label_and_an_undo(cluster):
    cluster.create(replicated("Deployment", "web", 3, queue="root.other", min_member="all"))
    cluster.wait_pods("web", 3)
    set_queue(cluster, "Deployment", "web", "root.small")
    cluster.wait_saying("web", "earlier template")
    cluster.add_places(3)
    cluster.wait_saying("web", "root.small")
    assert cluster.holding("web") == []
    set_queue(cluster, "Deployment", "web", "root.other")
    wait_queues(cluster, "web", *["root.other"] * 3)


@pytest.mark.parametrize(("kind", "places"), [("Deployment", 4), ("StatefulSet", 3)])
def test_a_running_gang_moves_as_far_as_the_quota_allows_and_on_after_a_restart(cluster, kind, places):
    cluster.add_places(places)
    cluster.create(replicated(kind, "web", 3, queue="root.default", min_member="all"))
    cluster.wait_pods("web", 3, "Running")
    set_queue(cluster, kind, "web", "root.small")
    halfway = ["root.small"] * 2 + ["root.default"] * (kind == "Deployment")
    cluster.wait_saying("web", "root.small")
    wait_queues(cluster, "web", *halfway)

    cluster.restart_dibs()
    wait_queues(cluster, "web", *halfway)
    set_queue(cluster, kind, "web", "root.default")
    wait_queues(cluster, "web", *["root.default"] * 3)
    cluster.wait_applications(3)


def test_a_running_deployment_is_given_a_gang_on_one_spare_place(cluster):
    cluster.add_places(4)
    cluster.create(replicated("Deployment", "web", 3))
    cluster.wait_pods("web", 3, "Running")
    roll_out(cluster, "Deployment", "web", 3, {"dibs/min-member": "all"})
    cluster.wait_applications(3)
