"""A reservation of many nodes is written to several at once, and still to all or to none."""

import asyncio
import json

import pytest

from dibs.control import reservations
from dibs_core.records import Window
from dibs_shim.api.client import Reply
from dibs_shim.controls.stored import Trouble
from dibs_shim.objects.maintenance import read_reservations

NAMES = [f"node-{n}" for n in range(50)]


class Server:
    def __init__(self, refused=None):
        self.annotations = {name: {} for name in NAMES}
        self.refused = refused
        self.calls = self.most_calls = 0

    async def send(self, method, path, body=None, **_):
        name = path.rpartition("/")[2]
        self.calls += 1
        self.most_calls = max(self.most_calls, self.calls)
        await asyncio.sleep(0)
        self.calls -= 1
        if method == "PATCH" and name == self.refused:
            return Reply(403, b"forbidden")
        if method == "PATCH":
            merged = self.annotations[name] | body["metadata"]["annotations"]
            self.annotations[name] = {key: value for key, value in merged.items() if value is not None}
        metadata = {"resourceVersion": "1", "annotations": self.annotations[name]}
        return Reply(200, json.dumps({"metadata": metadata}).encode())

    def reserve(self, queue):
        return reservations._write(self, NAMES, Window(3600, 7200, queue, len(NAMES)), 0)

    def queues(self):
        return {tuple(each.queue for each in read_reservations(own)) for own in self.annotations.values()}


def test_nodes_are_written_side_by_side():
    server = Server()
    asyncio.run(server.reserve("root.a"))
    assert (server.queues(), server.most_calls) == ({("root.a",)}, 16)


@pytest.mark.parametrize("refused", ["node-0", "node-1", "node-20", "node-49"])
def test_one_refusal_leaves_no_node_reserved(refused):
    server = Server(refused)
    with pytest.raises(Trouble, match=f"node {refused} cannot be annotated"):
        asyncio.run(server.reserve("root.a"))
    assert server.queues() == {()}
