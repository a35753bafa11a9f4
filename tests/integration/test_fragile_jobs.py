"""A gang whose Job would not outlast a preemption is told so when it is admitted."""

from tests.integration.manifests import job, queue, queue_file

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
