"""Work passes a waiting gang only where it cannot delay it."""

import re
import time

from tests.integration.manifests import gang, pod

DEADLINE, GRACE = 10, 1


def bounded(name, seconds, **fields):
    return pod(
        name, memory="1Gi", activeDeadlineSeconds=seconds, terminationGracePeriodSeconds=GRACE, **fields
    )


def test_only_a_short_pod_runs_in_a_gangs_earmarked_room_and_the_gang_starts_as_promised(cluster):
    cluster.add_nodes(3, memory="1Gi")
    dibs = cluster.start_dibs()

    def wait_of(name):
        answer = dibs.get(f"/ws/v1/dibs/why?namespace={cluster.namespace}&pod={name}")
        return answer.status == 200 and answer.json()["pods"][0]["wait"]

    cluster.create(bounded("running", DEADLINE))
    cluster.wait_running("running")
    cluster.create(*gang("large", 3, memory="1Gi"))
    start = cluster.wait_for(lambda: (wait := wait_of("large-2")) and wait["start"])
    assert start["promised"]
    assert start["time"] <= time.time() + DEADLINE + GRACE + 2

    cluster.create(bounded("long", 600), pod("open-ended", memory="1Gi"), bounded("short", 1))
    cluster.wait_bound("short")
    for name in ("long", "open-ended"):
        message = cluster.wait_reason(name, "WaitingInQueue", "earmarked")
        assert re.search(r"would delay \S+/large\b", message)
    assert wait_of("large-2")["start"]["time"] <= start["time"]

    cluster.wait_bound("large-2")
    assert time.time() <= start["time"]
    cluster.wait_running("large-0", "large-1", "large-2")
    binds = cluster.history.binds()
    assert (binds[:2], sorted(binds[2:])) == (["running", "short"], ["large-0", "large-1", "large-2"])
    assert cluster.history.when_bound("short") < cluster.history.when_freed("running")
