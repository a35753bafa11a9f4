"""An owner that ends, and removes its pods, gives their application its outcome."""

import pytest

from dibs_core.records import Fate
from dibs_shim.workloads.membership import KINDS
from dibs_shim.workloads.readers.interface import Ending
from tests.integration.manifests import job
from tests.integration.workloads import kinds, owners
from tests.shim.workloads.scene import Scene, pod_of
from tests.shim.workloads.test_losses import volcano

FAILED, SUCCEEDED = Ending(Fate.FAILED, "DeadlineExceeded"), Ending(Fate.SUCCEEDED)
RAY_JOB = kinds.RAY_JOB("r", {})


def condition(kind, status="True"):
    return {"conditions": [{"type": kind, "status": status, "reason": "DeadlineExceeded"}]}


@pytest.mark.parametrize(
    ("manifest", "status", "ending"),
    [
        (job("j", 2), condition("FailureTarget"), FAILED),
        (job("j", 2), condition("Failed", "False"), None),
        (job("j", 2), condition("Suspended"), None),
        (job("j", 2), condition("SuccessCriteriaMet"), SUCCEEDED),
        (owners.jobset("s", owners.replicated_job("w", 2)), condition("Completed"), SUCCEEDED),
        (owners.pytorch_job("p", 2), condition("Succeeded"), SUCCEEDED),
        (owners.mpi_job("m", 2), condition("Failed"), FAILED),
        (volcano(), {"state": {"phase": "Completed"}}, SUCCEEDED),
        (RAY_JOB, {"jobDeploymentStatus": "Failed", "reason": "DeadlineExceeded"}, FAILED),
        (RAY_JOB, {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}, SUCCEEDED),
        (RAY_JOB, {"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}, None),
    ],
)
def test_each_kind_says_how_it_has_ended(manifest, status, ending):
    key = manifest["apiVersion"], manifest["kind"]
    [model] = (kind.model for kind in KINDS if (kind.api_version, kind.singular) == key)
    assert model.from_data(manifest | {"status": status}).ending() == ending


def running(scene, name, **fields):
    owner = scene.stored(job(name, 2, **fields))
    pods = [pod_of(owner, f"{name}-{n}") for n in range(2)]
    scene.put(owner, *pods)
    assert {f"{name}-0", f"{name}-1"} <= set(scene.bound())
    return owner, pods


def outcome(scene):
    scene.bound()
    [run] = scene.core.views.ended()
    return run.outcome, run.cause


@pytest.mark.parametrize("fields", [{}, {"min_member": 2}])
@pytest.mark.parametrize("removed_first", [0, 1, 2])
def test_the_news_of_a_job_and_of_its_pods_may_come_in_any_order(fields, removed_first):
    scene = Scene()
    owner, pods = running(scene, "train", **fields)
    for pod in pods[:removed_first]:
        scene.remove(pod)
        scene.bound()
    scene.put(owner | {"status": condition("Failed")})
    for pod in pods[removed_first:]:
        scene.remove(pod)
    assert outcome(scene) == (Fate.FAILED, "Job train failed: DeadlineExceeded.")


def test_one_of_two_jobs_with_the_same_id_does_not_speak_for_both():
    scene = Scene()
    (owner, pods), (_, others) = (running(scene, name, app="shared") for name in "ab")
    scene.put(owner | {"status": condition("Complete")})
    for pod in (*pods, *others):
        scene.remove(pod)
    assert outcome(scene)[0] is Fate.DELETED
