"""The last look before a write and before a bind: what the API itself lists for other claims."""

from dibs_shim.devices.gauge import Gauge
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.reservations import Reservations
from dibs_shim.rules.device_records import DeviceId, Grant
from dibs_shim.rules.device_requests import Share


def rival_of(
    inventory: Inventory, reservations: Reservations, key: str, grant: Grant
) -> tuple[str, str] | None:
    """Another claim that leaves too little of one of these devices, and that device."""

    def others(device: DeviceId) -> list[str]:
        return [other for other in reservations.listing.get(device, ()) if other != key]

    def held(device: DeviceId) -> list[Share | None]:
        grants = filter(None, map(reservations.listed, others(device)))
        return [result.share for each in grants for result in each.taken if result.device == device]

    gauge = Gauge(inventory, held)
    for result in grant.taken:
        device = inventory.device(result.device)
        if device and device.metered and gauge.fits(device, result.share):
            gauge.add(device, result.share, 1)
            continue
        kin = [each.id for each in inventory.pool(device.id).kin(device)] if device else [result.device]
        # One that is about to be cleared is worth waiting for.
        rivals = [other for each in kin for other in others(each)]
        if rivals:
            return min(rivals, key=lambda other: reservations.in_force(other) is not None), "/".join(
                result.device
            )
    return None
