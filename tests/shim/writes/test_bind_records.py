"""What dibs reads back of what it has written on a pod."""

import pytest

from dibs_core.records import NO_CHECKPOINT, Checkpoint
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
