"""The faults. Each returns once it is over, and says whether it hit anything."""

from functools import partial

from tests.integration.faults.proxy import BIND, CREATE, DELETE, EVENT, EVICT, POD_WATCH, STATUS
from tests.integration.history import name_of, node_of
from tests.soak.churn import application_of, queues

CALLS = "|".join((BIND, CREATE, DELETE, EVICT, STATUS, EVENT))


def kill_leader(soak):
    soak.leader().kill()
    soak.replace_replicas()
    return True


def terminate_leader(soak):
    assert (status := soak.leader().stop()) == 0, f"SIGTERM ended dibs with status {status}"
    soak.replace_replicas()
    return True


def restart_api_server(soak):
    leader = soak.leader()
    soak.cluster.control_plane.restart_api_server()
    # They would back off for up to half a minute.
    soak.cluster.control_plane.start_controllers()
    soak.cluster.history.mirror.catch_up()
    soak.may_lose_lease = leader
    soak.run_for(5)
    soak.replace_replicas()
    soak.until(lambda: all(dibs.ready() for dibs in soak.replicas()), "every replica to be ready")
    soak.may_lose_lease = None
    return True


def spoil_calls(inject, soak):
    faults = [inject(proxy) for proxy in soak.proxies]
    soak.run_for(soak.random.uniform(1, 4))
    for fault in faults:
        fault.lift()
    return any(fault.hits for fault in faults)


def cut_watches(soak):
    muted = [proxy.mute_watches(POD_WATCH) for proxy in soak.proxies]
    soak.run_for(soak.random.uniform(0, 2))
    watching = any(proxy.watching(POD_WATCH) for proxy in soak.proxies)
    for proxy, fault in zip(soak.proxies, muted, strict=True):
        proxy.cut_watches()
        fault.lift()
    return watching


def expire_watches(soak):
    faults = [proxy.expire() for proxy in soak.proxies]
    cut_watches(soak)
    soak.until(lambda: all(fault.hits for fault in faults), "the watches to start again")
    return True


def replace_node(soak):
    node = soak.random.choice(soak.nodes)
    soak.nodes.remove(node)
    soak.cluster.delete("Node", node)
    soak.churn.lost_nodes.add(node)
    soak.run_for(soak.random.uniform(1, 3))
    soak.add_node()
    return True


def cordon_node(soak):
    node = soak.random.choice(soak.nodes)
    soak.cluster.patch("Node", node, {"spec": {"unschedulable": True}})
    soak.churn.short |= {application_of(p) for p in soak.cluster.placeholders() if node_of(p) == node}
    soak.run_for(soak.random.uniform(1, 4))
    soak.cluster.patch("Node", node, {"spec": {"unschedulable": False}})
    return True


def delete_placeholders(soak):
    soak.until(soak.cluster.placeholders, "a placeholder to delete")
    found = soak.cluster.placeholders()[:2]
    soak.cluster.delete("Pod", *map(name_of, found))
    return bool(found)


def reload_queues(soak):
    soak.queues = queues(soak.random)
    _load(soak, soak.queues, valid=True)
    return True


def spoil_queues(soak):
    _load(soak, soak.random.choice(("", "partitions: [", soak.queues.replace("max", "mxa"))), valid=False)
    _load(soak, soak.queues, valid=True)
    return True


def _load(soak, text, valid):
    for dibs in soak.replicas():
        dibs.write_queues(text)
    soak.until(
        lambda: all(dibs.metric("dibs_config_valid") == valid for dibs in soak.replicas()),
        "the queue file to be read",
    )


ENDING_THE_LEADER = {
    "kill -9 of the leader": kill_leader,
    "SIGTERM of the leader": terminate_leader,
    "API server restart": restart_api_server,
}
OTHERS = {
    "429s": partial(spoil_calls, lambda proxy: proxy.answer(CALLS, 429, retry_after=1)),
    "500s": partial(spoil_calls, lambda proxy: proxy.answer(CALLS, 500)),
    "hung calls": partial(spoil_calls, lambda proxy: proxy.hang(CALLS)),
    "dropped replies": partial(spoil_calls, lambda proxy: proxy.drop_reply(CALLS)),
    "cut watches": cut_watches,
    "expired watches": expire_watches,
    "node deleted, another added": replace_node,
    "node cordoned": cordon_node,
    "placeholders deleted": delete_placeholders,
    "good queue file": reload_queues,
    "bad queue file": spoil_queues,
}
