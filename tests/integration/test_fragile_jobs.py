"""A Job that would not outlast a preemption is told so, and its last retry is taken last."""

from tests.integration.manifests import job, pod, queue, queue_file

REQUEUE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def test_only_a_gang_that_can_be_preempted_and_would_fail_is_warned(cluster):
    cluster.add_nodes(1)
    sheltered = queue("sheltered", properties={"preemption.policy": "disabled"})
    cluster.start_dibs(queue_file(queue("default"), queue("owner", guaranteed={"cpu": 1}), sheltered))
    patient = job("patient", 2, min_member=2)
    patient["spec"]["podFailurePolicy"] = REQUEUE
    cluster.create(patient, job("sheltered", 2, min_member=2, queue="root.sheltered"), job("single", 2))
    cluster.wait_pods("", 6, "Running")

    cluster.create(job("fragile", 2, min_member=2))

    (event,) = cluster.wait_for(lambda: cluster.events(reason="FailsIfPreempted"))
    assert (event["involvedObject"]["name"][:7], event["type"]) == ("fragile", "Warning")
    assert "backoffLimit of 6" in event["message"] and "podFailurePolicy" in event["message"]


def test_a_job_with_no_gang_is_warned_and_other_victims_go_before_its_last_retry(cluster):
    cluster.add_nodes(1, cpu=7)
    owner = queue("owner", guaranteed={"cpu": 4})
    cluster.start_dibs(queue_file(queue("default"), owner, properties={"preemption.delay": "100ms"}))
    notebooks = [pod(f"notebook-{at}", cpu=1, restartPolicy="Always") for at in range(2)]
    cluster.create(*notebooks)
    cluster.wait_pods("notebook", 2, "Running")
    sweep = job("sweep", 5, cpu=1)
    sweep["spec"] |= {"completionMode": "Indexed", "backoffLimit": 2}
    cluster.create(sweep)
    cluster.wait_pods("sweep", 5, "Running")
    (event,) = cluster.wait_for(lambda: cluster.events(reason="FailsIfPreempted"))
    assert "backoffLimit of 2" in event["message"]

    cluster.create(pod("first", cpu=2, queue="owner"))
    cluster.wait_running("first")
    cluster.wait_for(lambda: cluster.get("Job", "sweep")["status"].get("failed") == 2)
    cluster.create(pod("second", cpu=2, queue="owner"))
    cluster.wait_running("second")

    assert not [found for found in cluster.pods() if found["metadata"]["name"].startswith("notebook")]
    status = cluster.get("Job", "sweep")["status"]
    assert (status["failed"], status.get("conditions")) == (2, None)
