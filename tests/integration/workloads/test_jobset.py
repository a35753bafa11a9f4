"""A JobSet is one application, and the roles that run together are one gang."""

import pytest

from tests.integration.manifests import job
from tests.integration.workloads.cluster import PLACE, PLAIN
from tests.integration.workloads.owners import jobset, replicated_job
from tests.integration.workloads.stand_ins import jobs_of


@pytest.mark.parametrize("fields", [{}, {"queue": PLAIN, "min_member": "all"}], ids=["inferred", "all"])
def test_of_two_sets_of_three_on_four_places_one_runs_and_the_other_holds_nothing(cluster, fields):
    roles = replicated_job("leader", 1, **fields), replicated_job("workers", 1, jobs=2, **fields)
    first, second = (cluster.create(jobset(name, *roles)) for name in ("first", "second"))
    cluster.create(*jobs_of(first))
    cluster.wait_applications(3)
    cluster.create(*jobs_of(second))
    cluster.wait_applications(3, 3)
    cluster.add_places(4)

    running = cluster.wait_pods("first", 3, "Running")
    cluster.wait_short("second", 1)
    cluster.finish(*running)
    cluster.wait_pods("second", 3, "Running")
    assert cluster.placeholders_ever_bound() == []


@pytest.mark.parametrize("fields", [{"queue": PLAIN}, {"min_member": 0}], ids=["not-enabled", "opted-out"])
def test_without_inference_the_pods_start_singly(cluster, fields):
    cluster.add_places(2)
    cluster.create(*jobs_of(cluster.create(jobset("set", replicated_job("workers", 3, **fields)))))
    cluster.wait_pods("set", 2, "Running")


def test_a_plain_job_is_never_inferred_to_be_a_gang(cluster):
    cluster.add_places(2)
    cluster.create(job("sweep", 3, memory=PLACE))
    cluster.wait_pods("sweep", 2, "Running")


def test_workers_that_follow_a_completed_initializer_are_a_later_gang(cluster):
    cluster.add_places(2)
    roles = replicated_job("init", 1), replicated_job("workers", 3, after={"init": "Complete"})
    owner = cluster.create(jobset("set", *roles))
    cluster.create(*jobs_of(owner, "init"))
    cluster.finish(*cluster.wait_pods("set-init", 1))

    cluster.create(*jobs_of(owner, "workers"))
    cluster.wait_short("set-workers", 2)
    assert cluster.placeholders_ever_bound() == []
    cluster.add_places(1)
    cluster.wait_pods("set-workers", 3, "Running")


def test_a_role_that_follows_a_ready_one_is_held_at_its_own_size(cluster):
    roles = (
        replicated_job("driver", 1, memory="600Mi"),
        replicated_job("workers", 2, after={"driver": "Ready"}),
    )
    owner = cluster.create(jobset("set", *roles))
    cluster.create(*jobs_of(owner, "driver"))
    cluster.admit_only_whole("set", 3)
    cluster.wait_pods("set-driver", 1, "Running")
    held = cluster.wait_placeholders(2)
    assert [pod["spec"]["containers"][0]["resources"]["requests"] for pod in held] == [{"memory": PLACE}] * 2

    cluster.restart_dibs()
    cluster.create(*jobs_of(owner, "workers"))
    cluster.wait_pods("set", 3, "Running")
    assert cluster.placeholders() == []
    assert len(cluster.placeholders_ever_bound()) == 2


def test_a_restarted_set_keeps_its_place_in_line(cluster):
    first = cluster.create(jobset("zulu", replicated_job("workers", 2)))
    cluster.create(*jobs_of(first))
    cluster.wait_applications(2)
    cluster.let_a_second_pass()
    cluster.create(*jobs_of(cluster.create(jobset("alfa", replicated_job("workers", 2)))))
    cluster.wait_applications(2, 2)

    cluster.delete("Job", "zulu-workers-0")
    cluster.wait_applications(2)
    cluster.create(*jobs_of(first, attempt=1))
    cluster.wait_applications(2, 2)
    cluster.add_places(3)
    cluster.wait_pods("zulu", 2, "Running")
    cluster.wait_short("alfa", 1)


def test_a_running_set_that_restarts_keeps_its_room_until_it_is_deleted(cluster):
    cluster.add_places(2)
    owner = cluster.create(jobset("set", replicated_job("workers", 2)))
    cluster.create(*jobs_of(owner))
    cluster.wait_pods("set", 2, "Running")
    cluster.create(job("next", 1, memory=PLACE))
    cluster.wait_saying("next", "memory")

    def delete_its_job():
        cluster.delete("Job", "set-workers-0")
        cluster.wait_pods("set", 0)

    delete_its_job()
    cluster.create(*jobs_of(owner, attempt=1))
    cluster.wait_pods("set", 2, "Running")
    assert cluster.holding("next") == []

    delete_its_job()
    cluster.remove(owner)
    cluster.wait_pods("next", 1, "Running")
