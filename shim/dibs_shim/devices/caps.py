"""The most that `All` can come to on the nodes that a pod may use."""

from collections.abc import Callable, Mapping

from dibs_core.records import NodeSpec
from dibs_shim.devices.inventory import Inventory, Survey
from dibs_shim.rules.device_requests import MOST_DEVICES, DeviceUse, Option
from dibs_shim.rules.selectors import Selector

_MOST_KEPT = 1024


class Caps:
    def __init__(self, inventory: Inventory, nodes: Mapping[str, NodeSpec]) -> None:
        self.outdated: Callable[[], None] = lambda: None
        """Called when a node's labels or taints may have changed a cap, or one has yet to be worked out."""
        self._inventory, self._nodes = inventory, nodes
        self._known: dict[tuple[Option, Selector], tuple[Survey, int]] = {}

    def node_changed(self) -> None:
        if self._known:
            self._known.clear()
            self.outdated()

    def capped(self, use: DeviceUse, selector: Selector, until: float) -> DeviceUse:
        """Selectors are run only while the inventory's steps are below `until`."""
        options = use.spec.options if use.spec else ()
        caps = tuple((o, self._most(o, selector, until)) for o in options if o.count is None and not o.admin)
        return use if caps == use.caps else use._replace(caps=caps)

    def _most(self, option: Option, selector: Selector, until: float) -> int:
        if (survey := self._inventory.survey(option, until)[0]) is None:
            return MOST_DEVICES
        key = option, selector.with_devices(())
        if key not in self._known or self._known[key][0] is not survey:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            most, counts = 0, survey.counts
            for name, count in counts.items():
                if count > most and (node := self._nodes.get(name)) and not selector.refusal(node):
                    most = count
            self._inventory.steps += len(counts)
            self._known[key] = survey, min(max(most + counts.get("", 0), survey.least), MOST_DEVICES)
        return self._known[key][1]
