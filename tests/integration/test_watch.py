"""The client and the watch by themselves, on kinds that are quick to make."""

import asyncio
import shutil

import pytest
from msgspec import field

from dibs_shim.api import credentials, watch
from dibs_shim.api.client import Client
from dibs_shim.objects.models.base import ApiObject


class ConfigMap(ApiObject):
    data: dict[str, str] = field(default_factory=dict)


class Copy:
    model = ConfigMap

    def __init__(self):
        self.items = {}

    def changed(self, item):
        self.items[item.metadata.uid] = item

    def gone(self, uid):
        del self.items[uid]

    def data(self):
        return {item.metadata.name: item.data for item in self.items.values()}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


@pytest.fixture
def follow(cluster):
    """Runs `steps(copy, watch)` in a thread while a watch keeps the copy."""

    async def follow(path, steps):
        async with Client(await credentials.Credentials.load(cluster.control_plane.kubeconfig)) as api:
            followed = watch.Watch(api, path, copy := Copy(), lambda: None)
            task = asyncio.create_task(followed.run())
            await asyncio.to_thread(cluster.wait_for, lambda: followed.current)
            await asyncio.to_thread(steps, copy, followed)
            task.cancel()

    own = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
    return lambda steps, path=own: asyncio.run(follow(path, steps))


def test_a_list_is_read_to_its_last_page(cluster, follow, monkeypatch):
    monkeypatch.setattr(watch, "_PAGE", 2)
    cluster.create(*(config_map(name) for name in "abcde"))

    def steps(copy, _):
        assert sorted(copy.data()) == list("abcde")

    follow(steps)


def test_a_line_can_have_any_length(cluster, follow):
    # The server escapes each of these in six bytes, which makes a line of 6 MB.
    text = "<" * 10**6

    def steps(copy, _):
        cluster.create(config_map("long", text=text))
        assert cluster.wait_for(copy.data) == {"long": {"text": text}}

    follow(steps)


def test_a_watch_that_ends_resumes_without_a_list(cluster, follow, monkeypatch):
    monkeypatch.setattr(watch, "_WATCH_SECONDS", (1, 1))

    def steps(copy, followed):
        cluster.wait_for(lambda: followed.silent_for > 0.5)
        cluster.wait_for(lambda: followed.silent_for < 0.5)
        cluster.create(config_map("later"))
        assert cluster.wait_for(copy.data) == {"later": {}}
        assert (followed.lists, followed.error) == (1, "")

    follow(steps)


@pytest.mark.parametrize(("proof", "lists"), [("event", 1), ("bookmark", 1), ("restored store", 2)])
def test_catching_up_ends_at_the_stores_version(cluster, follow, monkeypatch, proof, lists):
    monkeypatch.setattr(watch, "_FEW", 0)
    monkeypatch.setattr(watch, "_PROOF_SECONDS", 6)
    cluster.create(config_map("old"))
    elsewhere = config_map("elsewhere") | {"metadata": {"name": "elsewhere", "namespace": "default"}}

    def steps(copy, followed):
        async def fall_behind():
            cluster.create(config_map("missed"))
            if proof == "restored store":
                followed._version = str(10**12)
            followed.catch_up()
            assert (followed.current, "missed" in copy.data()) == (False, False)

        asyncio.run_coroutine_threadsafe(fall_behind(), followed._following.get_loop()).result()
        cluster.wait_for(lambda: "missed" in copy.data())
        # The sandbox's etcd is too old to tell the server's cache of versions that are another kind's.
        cluster.create(config_map("new") if proof == "event" else elsewhere)
        cluster.wait_for(lambda: followed.current)
        assert (followed.lists, followed.error) == (lists, "")

    follow(steps)


def test_a_kind_that_the_server_lacks_has_no_objects(follow):
    def steps(copy, followed):
        assert (copy.data(), followed.error, followed._api.errors) == ({}, "", {})

    follow(steps, "/apis/admissionregistration.k8s.io/v9/validatingadmissionpolicies")


def test_in_a_pod_the_service_accounts_files_are_used(cluster, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(cluster.release.token)
    (tmp_path / "namespace").write_text("dibs")
    shutil.copy(cluster.control_plane.certificate, tmp_path / "ca.crt")
    monkeypatch.setattr(credentials, "_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(cluster.control_plane.kubeconfig))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.control_plane.server.rpartition(":")[2])

    async def who():
        async with Client(await credentials.Credentials.load()) as api:
            reply = await api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
            return reply.json()["status"]["userInfo"]["username"], api.credentials.namespace

    assert asyncio.run(who()) == ("system:serviceaccount:dibs:dibs", "dibs")
