"""The nodes that have a device which is shared already and not yet full. A share goes there first."""

from collections.abc import Iterable

from dibs_shim.devices.holds import Holds
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.shares import rounded
from dibs_shim.rules.counts import bump_row
from dibs_shim.rules.device_records import Capacity, DeviceId
from dibs_shim.rules.device_requests import Option, Share

_Opening = tuple[tuple[Capacity, ...], Share]
"""A kind of device, and what is left of it."""


class Openings:
    def __init__(self, inventory: Inventory, holds: Holds) -> None:
        self._inventory, self._holds = inventory, holds
        self._nodes: dict[_Opening, dict[str, int]] = {}
        self._known: dict[DeviceId, tuple[_Opening, str]] = {}

    def nodes_for(self, options: Iterable[Option]) -> set[str]:
        self._catch_up()
        asked = {option.capacity for option in options if self._may_share(option)}
        fitting = (
            nodes for opening, nodes in self._nodes.items() if any(_fits(each, opening) for each in asked)
        )
        return set[str]().union(*fitting)

    def _may_share(self, option: Option) -> bool:
        survey, _ = self._inventory.survey(option, until=0)
        return survey is not None and survey.shared and not option.admin

    def _catch_up(self) -> None:
        holds, gauge = self._holds, self._holds.gauge()
        while holds.reshared:
            name = holds.reshared.pop()
            if name in self._known:
                bump_row(self._nodes, *self._known.pop(name), -1)
            device = self._inventory.device(name) if name in holds.shares else None
            left = gauge.left(device) if device else None
            if device and device.node and left and all(amount > 0 for amount in left.values()):
                self._known[name] = (device.capacities, tuple(left.items())), device.node
                bump_row(self._nodes, *self._known[name], 1)


def _fits(asked: Share, opening: _Opening) -> bool:
    share, left = rounded(asked, opening[0]), dict(opening[1])
    return share is not None and all(amount <= left[name] for name, amount in share)
