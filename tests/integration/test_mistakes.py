"""A pod with a mistake stays Pending, says what is wrong, blocks no one, and runs once it is corrected."""

import json

from tests.integration.books import wait_for_empty_books
from tests.integration.manifests import YK, group, pod, queue, queue_file


def declares(count=1, memory="1Mi"):
    return {YK + "task-groups": json.dumps([group("w", count, memory=memory)])}


MISTAKES = {
    "not-json": ({YK + "task-groups": '[{"name": "w",'}, "InvalidTaskGroups", "JSON"),
    "negative-size": (declares(memory="-1Gi"), "InvalidTaskGroups", "-1Gi"),
    "negative-count": (declares(count=-1), "InvalidTaskGroups", "minMember"),
    "overflowing-size": (declares(memory="9999Ei"), "InvalidTaskGroups", "9999Ei"),
    "overflowing-total": (declares(count=4, memory="7Ei"), "InvalidTaskGroups", "memory"),
    "too-many-members": (declares(count=50_001), "InvalidTaskGroups", "50,000"),
    "unknown-queue": (declares() | {YK + "queue": "root.nowhere"}, "QueueRejected", "root.nowhere"),
}


def test_each_mistake_is_named_and_can_be_corrected(cluster):
    cluster.add_node(memory="1Gi")
    dibs = cluster.start_dibs(queues=queue_file(queue("work"), properties={"dibs.order": "strict"}))
    right = declares() | {YK + "queue": "root.work"}
    for name, (wrong, _, _) in MISTAKES.items():
        cluster.create(pod(name, memory="1Mi", group="w", annotations=right | wrong))
    cluster.create(pod("bystander", memory="1Gi", queue="root.work"))
    cluster.finish("bystander")

    for name, (_, reason, cause) in MISTAKES.items():
        assert cause in cluster.wait_reason(name, reason)
        assert cause in cluster.wait_event(name, reason)["message"]
        assert cluster.phase(name) == "Pending"
    assert cluster.history.binds() == ["bystander"]

    for name in MISTAKES:
        cluster.annotate(name, right)
    cluster.finish(*MISTAKES)
    wait_for_empty_books(cluster, dibs)
