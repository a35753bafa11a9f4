"""From a file's partitions to the one configuration that dibs runs with."""

from dataclasses import replace

from dibs_core.config import Acl, Config
from dibs_shim.queuefile import models
from dibs_shim.queuefile.amounts import read_equivalents
from dibs_shim.queuefile.budgets import read_usage_labels
from dibs_shim.queuefile.placement import read_rule
from dibs_shim.queuefile.pools import read_pools, read_sort
from dibs_shim.queuefile.source import Spot, quoted
from dibs_shim.queuefile.tree import read_tree

_USED = "default"


def read_config(document: Spot) -> Config:
    configs: dict[str, Config] = {}
    for index, partition in enumerate(models.validate(document).partitions):
        spot = document.at("partitions", index)
        name = partition.name.lower() or _USED
        if name in configs:
            raise spot.at("name").error(f"two partitions are named {quoted(name)} (case is ignored)")
        if name != _USED:
            spot.at("name").warn(f"dibs does not act on partition {quoted(name)}: pods use only {_USED!r}")
            spot = replace(spot, source=replace(spot.source, warnings=[], people_warnings=[]))
        configs[name] = _partition(partition, spot)
    if _USED not in configs:
        raise document.at("partitions").error(f"no partition is named {_USED!r}, the one that pods use")
    return configs[_USED]


def _partition(partition: models.Partition, spot: Spot) -> Config:
    pools = read_pools(partition, spot)
    spot = replace(spot, source=replace(spot.source, pools=tuple(pool.name for pool in pools)))
    root = read_tree(partition, spot)
    queues = Config(root).queues
    rules = tuple(
        read_rule(rule, spot.at("placementrules", index), queues)
        for index, rule in enumerate(partition.placementrules)
    )
    if all(queue.submit_acl == queue.admin_acl == Acl() for queue in queues.values()):
        spot.at("queues").warn(
            "this tree admits nobody: no queue has a submitacl; '*' on root admits everyone"
        )
    elif all(queue.parent for queue in queues.values()) and not any(rule.create for rule in rules):
        spot.at("queues").warn("this tree admits nobody: it has no leaf queue, and no rule has create: true")
    if partition.preemption.quotapreemptionenabled:
        spot.at("preemption", "quotapreemptionenabled").warn(
            "dibs does not act on quotapreemptionenabled: lowering a max evicts nothing"
        )
    if partition.usergroupresolver.type:
        spot.at("usergroupresolver").warn("dibs does not act on usergroupresolver: groups come with the user")
    sort = read_sort(partition.nodesortpolicy, spot.at("nodesortpolicy"))
    equivalents = read_equivalents(partition.equivalents, spot.at("equivalents"))
    labels = read_usage_labels(partition.usagelabels, spot.at("usagelabels"))
    return Config(
        root, rules, sort.binpacking, sort.weights, partition.preemption.enabled, pools, equivalents, labels
    )
