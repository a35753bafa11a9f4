"""What owners say about losing pods: whether they outlast it, and which pods they make again."""

import pytest

from dibs_core.records import Source
from dibs_shim.workloads.manifests import read_manifest, workload_of
from dibs_shim.workloads.membership import Ties
from tests.integration.workloads import kinds, owners
from tests.shim.workloads.test_readers import with_spec


def described(manifest):
    declared = read_manifest(manifest, "ml")
    return workload_of(Source.ALL, [Ties(declared.ref, controller="c")], declared)


def with_status(manifest, **status):
    """A manifest's own status is not read."""
    declared = read_manifest(manifest, "ml")
    reading = declared.ref.kind.model.from_data(manifest | {"status": status}).read()
    return declared._replace(known=declared.known._replace(reading=reading))


def restarting(manifest, policy):
    (roles,) = manifest["spec"].values()
    for role in roles.values():
        role["restartPolicy"] = policy
    return manifest


def volcano(**spec):
    task = {"name": "w", "replicas": 2, "template": owners.template()}
    return kinds.VOLCANO_JOB("v", {"tasks": [task], **spec})


@pytest.mark.parametrize(
    ("manifest", "retries"),
    [
        (owners.leader_worker_set("l", 1, 2), {}),
        (owners.pytorch_job("p", 2), {}),
        (restarting(owners.pytorch_job("p", 2), "Never"), {"c": 0}),
        (with_spec(owners.pytorch_job("p", 2), runPolicy={"backoffLimit": 1}), {"c": 1}),
        (owners.tf_job("t", 1, 2), {"c": 0}),
        (restarting(owners.tf_job("t", 1, 2), "ExitCode"), {}),
        (owners.mpi_job("m", 2), {"c": 0}),
        (volcano(), {}),
        (volcano(policies=[{"event": "PodEvicted", "action": "AbortJob"}]), {"c": 0}),
    ],
)
def test_pods_that_need_each_other_fail_their_owner_only_if_it_does_not_make_them_again(manifest, retries):
    workload = described(manifest)
    assert (workload.lockstep, workload.interdependent, workload.retries) == (True, {"c"}, retries)


def test_a_jobset_does_not_want_the_pods_of_a_job_that_has_succeeded():
    manifest = owners.jobset("s", owners.replicated_job("a", 3, jobs=2), owners.replicated_job("b", 4))
    later = with_status(manifest, replicatedJobsStatus=[{"name": "a", "succeeded": 1}, {"name": "b"}])
    assert (described(manifest).wanted, workload_of(Source.ALL, [Ties(later.ref)], later).wanted) == (10, 7)


@pytest.mark.parametrize(
    ("strategy", "ready", "newest"),
    [
        ({"rollingUpdate": {"partition": 0}}, 2, "new"),
        ({"rollingUpdate": {"partition": 1}}, 0, ""),
        ({}, 0, "new"),
        ({}, 2, ""),
    ],
)
def test_a_statefulset_that_would_make_an_old_pod_again_has_none_superseded(strategy, ready, newest):
    manifest = with_spec(owners.replicated("StatefulSet", "s", 3), updateStrategy=strategy)
    assert with_status(manifest, updateRevision="new", readyReplicas=ready).known.reading.newest == newest
