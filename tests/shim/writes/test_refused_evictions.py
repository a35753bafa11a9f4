"""The server's refusal can name the pod, so each victim hears only its own."""

import asyncio
import json

from dibs_core.decisions import Evict
from dibs_shim.api.client import Reply
from dibs_shim.writes.evictions import Eviction
from tests.core.builders import config, gang, queue
from tests.core.cluster import Cluster


class Refusing:
    """As an admission webhook that guards pods would."""

    async def call(self, method, path, *_, **__):
        if method == "GET":
            uid = path.rpartition("/")[2]
            return Reply(200, json.dumps({"metadata": {"uid": uid}}).encode())
        return Reply(403, json.dumps({"message": f"denied: {path}"}).encode())

    send = call


def test_gangs_that_are_spared_together_do_not_read_each_others_refusal():
    cluster = Cluster(config(queue("a"), queue("b"), queue("c", guaranteed={"cpu": 4})))
    cluster.add_nodes(1, cpu=4)
    cluster.submit(gang(2, cpu=1).having(namespace="bank", queue="root.a"), "merger")
    cluster.submit(gang(2, cpu=1).having(namespace="lab", queue="root.b"), "sweep")
    cluster.evict = lambda call: None
    cluster.submit(gang(2, cpu=2).having(queue="root.c"))
    cluster.advance(31)
    (evict,) = (call for call in cluster.decided if isinstance(call, Evict))

    cluster.tell(asyncio.run(Eviction(Refusing(), None, None, evict).run()))

    told = {notice.pod.namespace: notice.message for notice in cluster.notices("EvictionBlocked")}
    assert "/bank/pods/merger" in told["bank"] and "sweep" not in told["bank"]
    assert "/lab/pods/sweep" in told["lab"] and "merger" not in told["lab"]
