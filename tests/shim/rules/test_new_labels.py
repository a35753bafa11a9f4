"""A running pod whose labels change, with the real rules behind a real core."""

import pytest

from dibs_core.decisions import Bind
from dibs_core.scheduler import Scheduler
from tests.core.builders import config
from tests.integration.manifests import pod
from tests.shim.world import HOST, REQUIRED, World, api_object


@pytest.mark.parametrize(
    ("rule", "before", "after"), [("podAffinity", "other", "web"), ("podAntiAffinity", "web", "other")]
)
def test_a_neighbours_new_label_ends_a_wait(rule, before, after):
    world = World()
    core = Scheduler(config(), world.rules)

    def bound_after(*objects):
        for fact in world.put(*objects):
            core.apply(fact)
        return [each.pod.name for each in core.decide(1000) if isinstance(each, Bind)]

    room = {"allocatable": {"cpu": "8", "memory": "8Gi", "pods": "9"}}
    running = pod("running", labels={"app": before}, nodeName="a")
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": "web"}}}
    node = api_object("Node", "a", {"labels": {HOST: "a"}}, status=room)
    waiting = pod("waiting", affinity={rule: {REQUIRED: [term]}})
    assert bound_after(api_object("Namespace", "ml"), node, running, waiting) == []

    running["metadata"]["labels"]["app"] = after
    assert bound_after(running) == ["waiting"]
