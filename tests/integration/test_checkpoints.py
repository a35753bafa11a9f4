"""What the pods' specs cannot tell a restarted dibs: a removed queue, a Soft timeout, slots given up."""

import asyncio
import json

from dibs_core.decisions import Save
from dibs_core.records import NO_CHECKPOINT, Checkpoint
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.metrics import Metrics
from dibs_shim.translate import Translator
from dibs_shim.writes.events import Events
from dibs_shim.writes.writer import Writer
from tests.integration.manifests import gang, pod, queue, queue_file
from tests.shim.world import World

DEFAULT = queue("default", max={"memory": "1Gi"})
FULL = Checkpoint("root.old", (("cpu", 2000), ("memory", 2**30)), 1798274400.123456, True, (("workers", 2),))


def checkpoint(cluster, name):
    return World().read(cluster.pod(name) | {"kind": "Pod"}).checkpoint


def saved(cluster):
    return [
        c for p in cluster.pods() for c in p["status"].get("conditions", ()) if c["type"] == "dibs/Checkpoint"
    ]


def fail(fault, _):
    raise fault


def save(cluster, name, *checkpoints):
    record = World().read(cluster.pod(name) | {"kind": "Pod"})

    async def run():
        async with Client(await Credentials.load(cluster.release.kubeconfig)) as api:
            metrics = Metrics()
            writer = Writer(api, Translator(["dibs"], False), Events(api, metrics), metrics, "", print, fail)
            running = asyncio.create_task(writer.run())
            await asyncio.sleep(0)
            for each in checkpoints:
                writer.carry_out(Save(record, each))
            await asyncio.gather(*writer.calls)
            running.cancel()

    asyncio.run(run())


def test_the_last_checkpoint_stays_through_a_pods_life_and_an_empty_one_leaves_nothing(cluster):
    node = cluster.add_node()
    cluster.create(pod("a"))
    save(cluster, "a", NO_CHECKPOINT)
    assert cluster.pod("a")["status"].get("conditions", []) == []

    save(cluster, "a", *(Checkpoint(f"root.q{index}") for index in range(20)), FULL)
    assert checkpoint(cluster, "a") == FULL
    cluster.bind("a", node)
    cluster.finish("a")
    assert checkpoint(cluster, "a") == FULL

    save(cluster, "a", NO_CHECKPOINT)
    assert saved(cluster) == []
    assert len(cluster.pod("a")["status"]["conditions"]) == 4


def test_a_pod_cannot_be_created_or_edited_to_have_a_checkpoint(cluster):
    message = json.dumps({"version": 1, "queue": "root.closed"})
    status = {"status": {"conditions": [{"type": "dibs/Checkpoint", "status": "True", "message": message}]}}

    cluster.create(pod("a") | status)
    cluster.patch("Pod", "a", status)
    assert checkpoint(cluster, "a") == NO_CHECKPOINT

    cluster.patch("Pod", "a/status", status)
    assert checkpoint(cluster, "a") == Checkpoint("root.closed")


def test_an_application_whose_queue_was_removed_goes_on_draining_there(cluster):
    cluster.add_nodes(4)
    dibs = cluster.start_dibs(queue_file(DEFAULT, queue("old", max={"memory": "2Gi"})))
    old = {"app": "etl", "queue": "root.old", "memory": "1Gi"}
    cluster.create(pod("etl-0", **old), pod("etl-1", **old))
    cluster.wait_running("etl-0", "etl-1")
    assert cluster.pod("etl-0")["metadata"]["annotations"]["dibs/queue"] == "root.old"
    dibs.write_queues(queue_file(DEFAULT))
    cluster.wait_for(lambda: saved(cluster))
    dibs.kill()

    dibs = cluster.start_dibs(queue_file(DEFAULT))

    cluster.create(pod("new", memory="1Gi"), pod("etl-2", **old))
    cluster.wait_running("new")
    cluster.wait_reason("etl-2", "QuotaExceeded", "root.old")
    assert dibs.metric("dibs_queue_used", queue="root.old", resource="memory") == 2 * 2**30


def test_a_pods_own_word_does_not_get_it_into_a_closed_queue(cluster):
    node = cluster.add_node()
    queues = queue_file(queue("default", submitacl="*"), queue("closed", submitacl="ada"))
    claims = {"annotations": {"dibs/queue": "root.closed"}, "memory": "256Mi"}
    cluster.create(pod("self-bound", app="a", nodeName=node, **claims))
    cluster.create(pod("follower", app="a", **claims), pod("unbound", **claims))

    dibs = cluster.start_dibs(queues.replace("submitacl: '*'", "submitacl: ''", 1))

    cluster.wait_running("self-bound", "follower", "unbound")
    for name in ("follower", "unbound"):
        assert cluster.pod(name)["metadata"]["annotations"]["dibs/queue"] == "root.default"
    assert dibs.metric("dibs_queue_used", queue="root.default", resource="memory") == 768 * 2**20


def test_a_restart_does_not_take_back_a_slot_that_was_given_up(cluster):
    cluster.add_nodes(2)
    dibs = cluster.start_dibs()
    cluster.create(*gang("etl", 2, memory="1Gi"))
    cluster.wait_running("etl-0", "etl-1")
    cluster.patch("Pod", "etl-1", {"spec": {"activeDeadlineSeconds": 1}})
    cluster.wait_phase("Failed", "etl-1")
    cluster.delete("Pod", "etl-1")
    cluster.wait_for(lambda: checkpoint(cluster, "etl-0").given_up == (("workers", 1),))
    dibs.kill()
    cluster.create(pod("other", memory="1Gi"))

    cluster.start_dibs()

    cluster.wait_running("other")
    assert cluster.history.placeholders() == []


def test_a_restart_remembers_a_soft_timeout(cluster):
    cluster.add_nodes(1)
    dibs = cluster.start_dibs()
    cluster.create(gang("soft", 3, memory="512Mi", policy="placeholderTimeoutInSeconds=1")[0])
    cluster.wait_running("soft-0")
    cluster.wait_for(lambda: checkpoint(cluster, "soft-0").dissolved and not cluster.placeholders())
    dibs.kill()
    cluster.create(pod("other", memory="512Mi"))
    before = len(cluster.history.changes())

    cluster.start_dibs()

    cluster.wait_running("other")
    assert {change.pod["metadata"]["name"] for change in cluster.history.changes()[before:]} == {"other"}
