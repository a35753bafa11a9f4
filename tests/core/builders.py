"""Small builders for core tests, and node rules just rich enough to show each kind at work."""

from collections import Counter
from dataclasses import dataclass, field

from dibs_core.config import Acl, Config, PlacementRule, QueueConfig
from dibs_core.records import PLAIN, GangSpec, GroupSpec, Shape, User
from dibs_core.resources import Resources
from dibs_core.rules import Pin, Rules
from dibs_shim.objects.quantity import amount


def amounts(**quantities):
    return {name: amount(name, str(value)) for name, value in quantities.items()}


def shape(on=None, **quantities):
    return Shape.of(Resources({"pods": 1, **amounts(**quantities)}), tuple(sorted((on or {}).items())))


def group(name, count, on=None, **quantities):
    return GroupSpec(name, count, shape(on, **quantities))


@dataclass
class Work:
    """What to submit: `pods` lists the group and shape of each pod that exists from the start."""

    pods: list
    spec: GangSpec | None = None
    fields: dict = field(default_factory=dict)

    def having(self, **fields):
        if "user" in fields and isinstance(fields["user"], str):
            fields["user"] = User(fields["user"])
        return Work(self.pods, self.spec, {**self.fields, **fields})


def pods(count=1, on=None, **quantities):
    return Work([(None, shape(on, **quantities))] * count)


def gang(count, present=None, on=None, **quantities):
    return gang_of(group("workers", count, on, **quantities), present=present)


def gang_of(*groups, present=None, **policy):
    members = [(spec.name, spec.shape) for spec in groups for _ in range(spec.count)]
    return Work(members[:present], GangSpec(groups, **policy))


def queue(name, *children, max=None, guaranteed=None, properties=None, **settings):
    return QueueConfig(
        name,
        parent=bool(children),
        children=children,
        max=amounts(**max or {}),
        guaranteed=amounts(**guaranteed or {}),
        properties=properties or {},
        **settings,
    )


def config(*queues, properties=None, **settings):
    """Pods go to the queue that they name, or else to one for their namespace."""
    root = QueueConfig("root", True, queues, properties=properties or {}, submit_acl=Acl(everyone=True))
    return Config(root, (PlacementRule("provided"), PlacementRule("tag", "namespace", True)), **settings)


@dataclass(frozen=True)
class Needs:
    apart: str | None = None
    """No two pods with the same word share a node."""
    volume: bool = False
    budget: str | None = None
    charges: tuple = ()

    @property
    def stateful(self):
        return bool(self.apart or self.volume or self.charges)

    @property
    def exclusion(self):
        return self.apart and (None, self.apart)


ANY_NODE = frozenset()
"""A selector that tolerates cordons too, as those are judged after a pin."""


class ToyRules(Rules):
    def __init__(self, allowed_evictions):
        self.placed = Counter()
        self.allowed_evictions = allowed_evictions
        self.labels = {}

    def set_node(self, node):
        self.labels[node.name] = node.labels

    def drop_node(self, name):
        self.labels.pop(name, None)

    def pin(self, selector):
        return Pin(ANY_NODE, frozenset(selector[:1]), "do not match the selector") if selector else None

    def labelled(self, labels):
        return [name for name, own in self.labels.items() if not labels.isdisjoint(own.items())]

    def crowd(self, labels):
        return len(self.labelled(labels))

    def add(self, traits, node):
        self.placed[getattr(traits, "apart", None), node] += 1

    def remove(self, traits, node):
        self.placed[getattr(traits, "apart", None), node] -= 1

    def static_filter(self, selector, node):
        if selector is ANY_NODE:
            return None
        if not all(node.labels.get(k) == v for k, v in selector):
            return "do not match the selector"
        return "are cordoned" if node.taints else None

    def filter(self, shape, traits):
        if word := getattr(traits, "apart", None):
            return lambda node: "have a pod that it avoids" if self.placed[word, node.name] else None
        return None

    def interacts(self, traits, other):
        return bool(word := getattr(traits, "apart", None)) and word == getattr(other, "apart", None)

    def member_template(self, group, member, served):
        return super().member_template(group, member, served)[0], member.traits if member else PLAIN

    def needs_preparing(self, traits, in_gang):
        return getattr(traits, "volume", False)

    def budgets(self, traits):
        name = getattr(traits, "budget", None)
        return {name: self.allowed_evictions[name]} if name else {}
