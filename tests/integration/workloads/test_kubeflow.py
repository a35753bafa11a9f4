"""The jobs of the training and MPI operators."""

import pytest

from tests.integration.workloads.cluster import PLAIN
from tests.integration.workloads.kinds import JAX_JOB, PADDLE_JOB, XGBOOST_JOB
from tests.integration.workloads.owners import mpi_job, pytorch_job, template, tf_job
from tests.integration.workloads.stand_ins import mpi_launcher, mpi_workers, training_pods


@pytest.mark.parametrize("order", [("Master", "Worker"), ("Worker", "Master")], ids="-".join)
def test_the_init_container_that_only_workers_get_is_no_mismatch(cluster, order):
    job = cluster.create(pytorch_job("train", 1, queue=PLAIN, min_member=2))
    cluster.create(*training_pods(job, *order))
    cluster.admit_only_whole("train", 2)
    cluster.wait_running("train-master-0", "train-worker-0")
    assert cluster.events(reason="PlaceholderMismatch") == []


def test_a_slot_that_was_sized_from_the_template_adjusts_to_the_worker_that_comes(cluster):
    job = cluster.create(pytorch_job("train", 2))
    cluster.create(*training_pods(job, "Master"))
    cluster.admit_only_whole("train", 3)
    cluster.wait_placeholders(2)
    cluster.create(*training_pods(job, "Worker"))
    cluster.wait_pods("train", 3, "Running")
    assert cluster.placeholders() == []
    assert cluster.events(reason="PlaceholderMismatch") == []


def test_a_tensorflow_job_is_a_gang_of_all_its_roles(cluster):
    cluster.create(*training_pods(cluster.create(tf_job("train", servers=1, workers=2))))
    cluster.admit_only_whole("train", 3)
    cluster.wait_pods("train", 3, "Running")


@pytest.mark.parametrize(("kind", "stem"), [(JAX_JOB, "jax"), (XGBOOST_JOB, "xgb"), (PADDLE_JOB, "paddle")])
def test_the_training_operators_other_kinds_are_gangs_too(cluster, kind, stem):
    job = kind("train", {f"{stem}ReplicaSpecs": {"Worker": {"replicas": 3, "template": template()}}})
    cluster.create(*training_pods(cluster.create(job)))
    cluster.admit_only_whole("train", 3)
    cluster.wait_pods("train", 3, "Running")


@pytest.mark.parametrize("fields", [{}, {"queue": PLAIN, "min_member": 3}], ids=["inferred", "3"])
def test_an_mpi_jobs_launcher_is_of_the_same_application_and_has_its_room_held(cluster, fields):
    job = cluster.create(mpi_job("ring", 2, **fields))
    cluster.create(*mpi_workers(job))
    cluster.admit_only_whole("ring", 3)
    cluster.wait_pods("ring-worker", 2, "Running")
    cluster.wait_placeholders(1)

    cluster.create(mpi_launcher(job))
    cluster.wait_pods("ring-launcher", 1, "Running")
    cluster.wait_applications(3)
    assert cluster.placeholders() == []


def test_a_run_policys_deadline_bounds_the_pods(cluster):
    cluster.add_places(2)
    manifest = pytorch_job("first", 1)
    manifest["spec"]["runPolicy"] = {"activeDeadlineSeconds": 600}
    job = cluster.create(manifest)
    cluster.set_status(job, startTime=job["metadata"]["creationTimestamp"])
    cluster.create(*training_pods(job))
    cluster.wait_pods("first", 2, "Running")

    cluster.create(*training_pods(cluster.create(pytorch_job("second", 1))))
    assert 500 < cluster.wait_promise("second-master-0") < 700
