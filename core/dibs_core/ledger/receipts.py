"""What is noted on a pod at its bind, so that a later leader can bill it when its node or claims are gone."""

from functools import lru_cache

from dibs_core.cluster.index import Nodes
from dibs_core.devices import only_devices
from dibs_core.model.application import Allocation
from dibs_core.queues.quota import SharedCharge
from dibs_core.records import Pod, Receipt
from dibs_core.resources import POOL, Resources, is_extended


def receipt_of(allocation: Allocation) -> Receipt:
    return _receipt(allocation.pool, allocation.charge, allocation.shares)


@lru_cache(maxsize=4096)
def _receipt(pool: str, charge: Resources, shares: tuple[SharedCharge, ...]) -> Receipt:
    if not (shares or only_devices(charge)):
        return Receipt(pool)
    devices = {name: amount for name, amount in charge.pairs if is_extended(name) and POOL not in name}
    by_claim: dict[str, dict[str, int]] = {}
    for claim, name, amount in shares:
        if POOL not in name:
            by_claim.setdefault(str(claim), {})[name] = amount
    shared = tuple((claim, Resources(amounts)) for claim, amounts in by_claim.items())
    return Receipt(pool, Resources(devices), shared)


def pool_of(nodes: Nodes, pod: Pod) -> str:
    """That of its node or, if the node has been deleted, the one that it was bound in."""
    node = nodes.by_name.get(pod.node or "")
    if node and node.spec:
        return node.pool
    return pod.receipt.pool if pod.receipt.pool in nodes.pools else ""
