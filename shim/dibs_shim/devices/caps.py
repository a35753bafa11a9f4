"""The most that `All`, a share or a partition can come to on the nodes that a pod may use."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import or_

from dibs_core.config import Config
from dibs_core.records import NodeSpec
from dibs_shim.devices.amounts import usual_weight
from dibs_shim.devices.inventory import Inventory, Survey
from dibs_shim.rules.device_requests import MOST_DEVICES, WHOLE, Cap, DeviceUse, Option, Weight
from dibs_shim.rules.selectors import Selector

_MOST_KEPT = 1024


class Caps:
    def __init__(self, inventory: Inventory, nodes: Mapping[str, NodeSpec]) -> None:
        self.outdated: Callable[[], None] = lambda: None
        """Called when a node's labels or taints may have changed a cap, or one has yet to be worked out."""
        self._inventory, self._nodes = inventory, nodes
        self._known: dict[tuple[Option, Selector], tuple[Survey, Cap]] = {}
        self._config = Config()

    def configure(self, config: Config) -> None:
        before, self._config = self._config, config
        if before.pools != config.pools:
            self.node_changed()

    def pool_of(self, node: NodeSpec) -> str:
        return self._config.pool_of(node.labels)

    def node_changed(self) -> None:
        if self._known:
            self._known.clear()
            self.outdated()

    def capped(self, use: DeviceUse, selector: Selector, until: float) -> DeviceUse:
        """Selectors are run only while the inventory's steps are below `until`."""
        options = use.spec.options if use.spec else ()
        found = ((option, self._cap(option, selector, until)) for option in options if not option.admin)
        caps = tuple((option, cap) for option, cap in found if cap)
        return use if caps == use.caps else use._replace(caps=caps)

    def _cap(self, option: Option, selector: Selector, until: float) -> Cap | None:
        survey, weight = self._inventory.survey(option, until)[0], usual_weight(self._inventory, option)
        if option.count and weight is WHOLE:
            return None
        if survey is None:
            return Cap(option.count or MOST_DEVICES, weight)
        key = option, selector.with_devices(())
        if key not in self._known or self._known[key][0] is not survey:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            usable = [
                name
                for name in survey.counts
                if name in self._nodes and not selector.refusal(self._nodes[name])
            ]
            self._inventory.steps += len(survey.counts)
            most = max(map(survey.counts.__getitem__, usable), default=0) + survey.counts.get("", 0)
            weights = {survey.weights[name] for name in (*usable, "") if name in survey.weights}
            count = option.count or min(max(most, survey.least), MOST_DEVICES)
            heaviest = reduce(or_, weights) if weights else weight
            lighter = self._lighter(survey, usable, heaviest) if len(weights) > 1 else ()
            self._known[key] = survey, Cap(count, heaviest, lighter)
        return self._known[key][1]

    def _lighter(self, survey: Survey, usable: list[str], heaviest: Weight) -> tuple[tuple[str, Weight], ...]:
        self._inventory.steps += len(usable) * len(self._config.pools)
        remote = {survey.weights[""]} if "" in survey.weights else set()
        by_pool: dict[str, set[Weight]] = {}
        for name in filter(survey.weights.__contains__, usable):
            if pool := self.pool_of(self._nodes[name]):
                by_pool.setdefault(pool, set(remote)).add(survey.weights[name])
        found = ((pool, reduce(or_, by_pool[pool])) for pool in sorted(by_pool))
        return tuple((pool, weight) for pool, weight in found if weight.most < heaviest.most)
