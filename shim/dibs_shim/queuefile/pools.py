"""Pools of nodes, and how the nodes of a partition or a pool are sorted."""

import re

from dibs_core.config import Config, NodeSort, Pool
from dibs_core.resources import POOL
from dibs_shim.queuefile import models
from dibs_shim.queuefile.amounts import by_resource
from dibs_shim.queuefile.source import Spot, quoted

MOST_POOLS = 100
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")


def read_pools(partition: models.Partition, spot: Spot) -> tuple[Pool, ...]:
    if len(partition.pools) > MOST_POOLS:
        raise spot.at("pools", MOST_POOLS).error(f"more pools than the limit of {MOST_POOLS}")
    pools: dict[str, Pool] = {}
    for index, pool in enumerate(partition.pools):
        at, name = spot.at("pools", index), pool.name.lower()
        if not NAME.fullmatch(name):
            raise at.at("name").error(
                f"a pool's name is up to 63 letters, digits and _ . -, which {quoted(pool.name)} is not"
            )
        if name in pools:
            raise at.at("name").error(f"two pools are named {quoted(name)} (case is ignored)")
        for earlier in pools.values():
            if earlier.selector.items() <= pool.nodeselector.items():
                at.warn(f"pool {name} gets no node: {earlier.name} comes first, and matches all that it does")
        own = pool.nodesortpolicy
        sort = own.model_copy(update={"type": own.type or partition.nodesortpolicy.type})
        if not own.resourceweights:
            sort = sort.model_copy(update={"resourceweights": partition.nodesortpolicy.resourceweights})
        given = own.type or own.resourceweights
        pools[name] = Pool(
            name, pool.nodeselector, read_sort(sort, at.at("nodesortpolicy")) if given else None
        )
    return tuple(pools.values())


def read_sort(sort: models.NodeSort, spot: Spot) -> NodeSort:
    if sort.type.lower() not in ("", "fair", "binpacking"):
        raise spot.at("type").error(f"the node sort type must be fair or binpacking, not {quoted(sort.type)}")
    at = spot.at("resourceweights")
    if pooled := next((key for key in sort.resourceweights if POOL in key), None):
        raise at.at(pooled).error("a weight names no pool; give the pool a nodesortpolicy of its own")
    weights = {name: weight for name, (_, weight) in by_resource(sort.resourceweights, at).items()}
    if weights and not any(weights.values()):
        at.warn("every weight is zero, so the default weights are used")
    return NodeSort(sort.type.lower() == "binpacking", weights if any(weights.values()) else Config().weights)
