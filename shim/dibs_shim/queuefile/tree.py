"""A partition's queues, checked against each other."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from dibs_core.budgets import Budget
from dibs_core.config import QueueConfig, Template
from dibs_core.queues.policy import PROPERTIES
from dibs_core.queues.routing import MOST_LEVELS, ROOT, name_fault
from dibs_core.resources import with_sums
from dibs_shim.queuefile import models
from dibs_shim.queuefile.access import Ceilings, read_acl, read_limits
from dibs_shim.queuefile.amounts import excess, read_amounts, read_maximum, tightest
from dibs_shim.queuefile.budgets import read_budget
from dibs_shim.queuefile.extent import TOO_DEEP
from dibs_shim.queuefile.source import Spot, quoted, suggestion
from dibs_shim.queuefile.weights import check_weights

_IDLE_PROPERTIES = (
    "quota.preemption.delay",
    "application.unschedasks.backoff",
    "application.unschedasks.backoff.delay",
)
_PROTECTIONS = ("preemption.policy", "priority.policy")
"""A misspelt value leaves a queue unprotected."""


@dataclass(frozen=True, slots=True)
class _Above:
    """What a queue's ancestors demand of it."""

    path: str = ""
    max: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0
    ceilings: Ceilings = field(default_factory=dict)
    budgets: tuple[tuple[str, Budget], ...] = ()


def read_tree(partition: models.Partition, spot: Spot) -> QueueConfig:
    if len(partition.queues) == 1 and partition.queues[0].name.lower() == ROOT:
        root, at = partition.queues[0], spot.at("queues", 0)
    else:
        root, at = models.Queue(name=ROOT, queues=partition.queues), spot
        for index, queue in enumerate(partition.queues):
            if queue.name.lower() == ROOT:
                spot.at("queues", index).warn(
                    "root has siblings, so it becomes root.root; indent them under it"
                )
    if root.resources.max or root.resources.guaranteed:
        raise at.at("resources").error("root cannot have max or guaranteed: it is the whole cluster")
    if partition.limits and root.limits and partition.limits != root.limits:
        raise spot.at("limits").error("the partition's limits differ from root's; keep one of the two")
    limits_at = (at if root.limits else spot).at("limits")
    root = root.model_copy(update={"parent": True, "limits": root.limits or partition.limits})
    config, _ = _queue(root, at, limits_at, _Above())
    check_weights(config, at)
    return config


def _queue(
    queue: models.Queue, spot: Spot, limits_at: Spot, above: _Above
) -> tuple[QueueConfig, Mapping[str, int]]:
    """The queue, and the guarantee that it takes from its parent's."""
    if fault := name_fault(queue.name):
        raise spot.at("name").error(
            fault + ("; nest queues instead of using dots" if "." in queue.name else "")
        )
    name = queue.name.lower()
    path = f"{above.path}.{name}" if above.path else name
    if path.count(".") >= MOST_LEVELS:
        raise spot.error(f"{TOO_DEEP}, counting root")
    if above.max_applications and not 0 < queue.maxapplications <= above.max_applications:
        raise spot.at("maxapplications").error(
            f"{path} needs maxapplications of at most {above.max_applications}, which is its parent's"
        )
    guaranteed, maximum = _resources(queue.resources, spot.at("resources"))
    if over := excess(guaranteed, maximum):
        raise spot.at("resources", "guaranteed").error(f"the guarantee of {path} is above its max: {over}")
    if over := excess(maximum, above.max):
        raise spot.at("resources", "max").error(
            f"the max of {path} is above that of a queue further up: {over}"
        )
    limits, ceilings = read_limits(queue.limits, limits_at, maximum, queue.maxapplications, above.ceilings)
    budget = read_budget(queue.budget, spot.at("budget"), above.budgets) if queue.budget else None
    budgets = (*above.budgets, (path, budget)) if budget else above.budgets
    here = _Above(path, tightest(above.max, maximum), queue.maxapplications, ceilings, budgets)
    children, promised = _children(queue.queues, spot.at("queues"), here)
    for bound, what in ((guaranteed, "guarantee"), (here.max, "max")):
        if over := excess(promised, bound):
            raise spot.error(
                f"the guarantees of the children of {path} add up to more than its {what}: {over}"
            )
    parent = queue.parent or bool(children)
    template = _template(queue.childtemplate, spot.at("childtemplate"))
    if template and not parent:
        spot.at("childtemplate").warn(
            f"{path} is a leaf, so its childtemplate is unused; give it parent: true"
        )
    config = QueueConfig(
        name=name,
        parent=parent,
        children=children,
        guaranteed=guaranteed,
        max=maximum,
        max_applications=queue.maxapplications,
        properties=_properties(queue.properties, spot.at("properties")),
        submit_acl=read_acl(queue.submitacl, spot.at("submitacl")),
        admin_acl=read_acl(queue.adminacl, spot.at("adminacl")),
        template=template,
        limits=limits,
        budget=budget,
    )
    return config, guaranteed or promised


def _children(
    queues: list[models.Queue], spot: Spot, above: _Above
) -> tuple[tuple[QueueConfig, ...], Mapping[str, int]]:
    children: dict[str, QueueConfig] = {}
    promised = Counter[str]()
    for index, queue in enumerate(queues):
        at = spot.at(index)
        child, share = _queue(queue, at, at.at("limits"), above)
        if child.name in children:
            raise at.at("name").error(f"{above.path} has two queues named {child.name!r} (case is ignored)")
        children[child.name] = child
        promised.update(share)
    return tuple(children.values()), promised


def _resources(resources: models.Resources, spot: Spot) -> tuple[dict[str, int], dict[str, int]]:
    guaranteed = read_amounts(resources.guaranteed, spot.at("guaranteed"))
    return with_sums(guaranteed) if any(guaranteed.values()) else {}, read_maximum(
        resources.max, spot.at("max")
    )


def _template(template: models.Template, spot: Spot) -> Template | None:
    if spot.value is None:
        return None
    guaranteed, maximum = _resources(template.resources, spot.at("resources"))
    if over := excess(guaranteed, maximum):
        spot.at("resources", "guaranteed").warn(f"the template's guarantee is above its max: {over}")
    properties = _properties(template.properties, spot.at("properties"))
    read = Template(guaranteed, maximum, template.maxapplications, properties)
    return None if read == Template() else read


def _properties(properties: Mapping[str, str], spot: Spot) -> dict[str, str]:
    kept = {}
    for key, text in properties.items():
        if key not in PROPERTIES:
            spot.at(key).warn(_not_acted_on(key))
        else:
            try:
                PROPERTIES[key][1](text)
            except ValueError as error:
                cause = f"{key} {error}, not {quoted(text)}"
                if key.startswith("dibs.") or (spot.source.strict and key in _PROTECTIONS):
                    raise spot.at(key).error(cause) from None
                spot.at(key).warn(f"{cause}; it is ignored")
                continue
        kept[key] = text
    return kept


@lru_cache(maxsize=256)
def _not_acted_on(key: str) -> str:
    hint = "" if key in _IDLE_PROPERTIES else suggestion(key, PROPERTIES)
    return f"dibs does not act on the property {quoted(key)}{hint}"
