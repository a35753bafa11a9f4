"""What dibs reads back of what it has written on a pod."""

import pytest

from dibs_core.decisions import Bind
from dibs_core.records import NO_CHECKPOINT, NO_RECEIPT, Checkpoint
from dibs_shim.writes.binds import _binding
from tests.integration.manifests import pod
from tests.shim.world import World


@pytest.mark.parametrize(("node", "queue"), [("a", "root.ml"), ("", "")])
def test_the_queue_of_a_binding_counts_only_on_a_bound_pod_and_is_no_mistake(node, queue):
    [fact] = World().put(pod("p", nodeName=node, annotations={"dibs/queue": "root.ml"}))
    assert fact.pod.admitted_to == queue


@pytest.mark.parametrize(
    ("message", "checkpoint"),
    [
        (
            '{"version":1,"queue":"root.a","max":{"cpu":5},"turnAt":7,"dissolved":true,"givenUp":{"w":2},"x":0}',
            Checkpoint("root.a", (("cpu", 5),), 7.0, True, (("w", 2),)),
        ),
        ("", NO_CHECKPOINT),
        ("[]", NO_CHECKPOINT),
        ('{"queue":"root.a"}', NO_CHECKPOINT),
        ('{"version":2,"queue":"root.a"}', NO_CHECKPOINT),
        ('{"version":1,"givenUp":{"w":-1}}', NO_CHECKPOINT),
        ('{"version":1,"turnAt":1e999}', NO_CHECKPOINT),
        ('{"version":1,"dissolved":"yes"}', NO_CHECKPOINT),
    ],
)
def test_a_checkpoint_that_cannot_be_read_counts_as_none(message, checkpoint):
    status = {"conditions": [{"type": "dibs/Checkpoint", "status": "True", "message": message}]}
    read = World().read(pod("p") | {"status": status})
    assert (read.checkpoint, read.problem) == (checkpoint, None)


@pytest.mark.parametrize("copied", ['{"pool":"h100"}', '{"devices":{"nvidia.com/gpu":"8"}}', None])
def test_a_bind_voids_the_receipt_of_the_pod_that_a_manifest_was_copied_from(copied):
    annotations = {"dibs/receipt": copied} if copied else {}
    bind = Bind(World().read(pod("p", annotations=annotations)), "a", 0, "root.ml")
    annotations |= _binding(bind, 0)["metadata"]["annotations"]
    assert World().read(pod("p", nodeName="a", annotations=annotations)).receipt == NO_RECEIPT
    assert ("dibs/receipt" in annotations) is bool(copied)
