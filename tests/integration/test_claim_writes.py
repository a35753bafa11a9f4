"""The writes that get a pod its volumes, with the test deciding when the watch catches up."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.objects.names import SELECTED_NODE
from dibs_shim.writes.volume_claims import prepare_claims
from tests.integration.manifests import claim, local_volume, mounting, storage_class
from tests.shim.world import World


class Preparation:
    """A pod with the claim `data` that has its room on node a."""

    def __init__(self, cluster, volume_class):
        self.cluster = cluster
        self.world = World()
        cluster.add_node("a")
        cluster.create(volume_class, claim("data", volume_class["metadata"]["name"]))
        self.catch_up()
        self.pod = self.world.place("a", namespace=cluster.namespace, volumes=mounting("data"))

    def catch_up(self):
        for kind in ("Node", "StorageClass", "PersistentVolume", "PersistentVolumeClaim"):
            self.world.put(*(item | {"kind": kind} for item in self.cluster.items(kind)))

    def selected_node(self):
        return (
            self.cluster.get("PersistentVolumeClaim", "data")["metadata"]
            .get("annotations", {})
            .get(SELECTED_NODE)
        )

    @asynccontextmanager
    async def running(self, time_limit=30):
        async with Client(await Credentials.load(self.cluster.control_plane.kubeconfig)) as self.api:
            yield asyncio.create_task(
                prepare_claims(self.api, self.world.rules.volumes, self.pod, "a", time_limit)
            )

    async def until(self, condition):
        await asyncio.to_thread(self.cluster.wait_for, condition)

    async def outcome(self, task):
        while not task.done():
            self.catch_up()
            await asyncio.wait([task], timeout=0.05)
        return task.result()


@pytest.fixture
def dynamic(cluster):
    cluster.provisioner.pause()
    return Preparation(cluster, storage_class("ebs"))


def test_a_write_over_a_stale_claim_is_made_again_once_the_watch_has_caught_up(cluster, dynamic):
    async def story():
        cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"labels": {"edited": "yes"}}})
        async with dynamic.running() as task:
            await dynamic.until(lambda: dynamic.api.errors["PATCH", 409])
            assert dynamic.selected_node() is None
            cluster.provisioner.resume()
            assert await dynamic.outcome(task) is None

    asyncio.run(story())
    assert dynamic.selected_node() == "a"


def test_the_wait_ends_at_its_time_limit(dynamic):
    async def story():
        async with dynamic.running(time_limit=0.2) as task:
            return await task

    assert asyncio.run(story()) == "No volume came for claim data on node a within 0.2 s."


def test_a_volume_that_the_node_cannot_reach_fails_the_preparation(cluster, dynamic):
    async def story():
        async with dynamic.running() as task:
            await dynamic.until(dynamic.selected_node)
            mine = {"namespace": cluster.namespace, "name": "data"}
            cluster.create(local_volume("far", "b", storageClassName="ebs", claimRef=mine))
            # The binder looks at the claim again when it changes.
            cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"labels": {"edited": "yes"}}})
            return await dynamic.outcome(task)

    assert asyncio.run(story()) == "Claim data got volume far, which node a cannot reach."


def test_a_volume_that_someone_else_has_just_reserved_is_left_to_them(cluster):
    cluster.create(local_volume("disk", "a"))
    cluster.wait_for(lambda: cluster.get("PersistentVolume", "disk")["status"]["phase"] == "Available")
    static = Preparation(cluster, storage_class("local", provisioner="kubernetes.io/no-provisioner"))
    cluster.patch(
        "PersistentVolume", "disk", {"spec": {"claimRef": {"namespace": "other", "name": "theirs"}}}
    )

    async def story():
        async with static.running() as task:
            await static.until(lambda: static.api.errors["PATCH", 409])
            return await static.outcome(task)

    assert asyncio.run(story()) == "Claim data can no longer get a volume on node a."
    assert cluster.get("PersistentVolume", "disk")["spec"]["claimRef"]["name"] == "theirs"
