"""What a tenant can read on its own pods does not name the work of another."""

from tests.integration.manifests import pod, queue, queue_file

QUEUES = queue_file(
    queue("owner", guaranteed={"memory": "1Gi"}),
    queue("borrower"),
    queue("idle"),
    properties={"preemption.delay": "100ms"},
)


def test_conditions_and_events_give_a_strangers_queue_and_viewers_get_its_name(cluster):
    cluster.add_nodes(1)
    cluster.add_namespace(bank := f"{cluster.namespace}-bank")
    dibs = cluster.start_dibs(QUEUES)
    cluster.create(pod("merger", namespace=bank, memory="1Gi", queue="borrower", lingers=30))
    cluster.wait_running("merger")

    cluster.create(pod("patient", memory="1Gi", queue="idle"))
    cluster.wait_reason("patient", "Unschedulable", "In use by an application in root.borrower.")
    why = dibs.get(f"/ws/v1/dibs/why?pod=patient&namespace={cluster.namespace}")
    assert f"In use by {bank}/merger." in why.data.decode()

    cluster.create(pod("lawsuit", memory="1Gi", queue="owner"))
    assert "of an application in root.borrower" in cluster.wait_event("lawsuit", "Preempting")["message"]
    assert "by an application in root.owner" in cluster.wait_event("merger", "Preempted")["message"]
    cluster.wait_for(lambda: "Preempted by" in str(cluster.pod("merger")["status"]))
    for own, other in (("merger", "lawsuit"), ("lawsuit", "merger"), ("patient", "merger")):
        assert other not in str((cluster.pod(own), cluster.events(own)))
