"""Devices by claim, which sizes and quotas count by class, under the name that a ResourceQuota uses."""

from dibs_core.resources import Resources

DEVICES = ".deviceclass.resource.k8s.io/devices"
"""Follows the name of the class."""


def only_devices(size: Resources) -> Resources:
    return Resources({name: amount for name, amount in size.pairs if name.endswith(DEVICES)})


def without_devices(size: Resources) -> Resources:
    """What containers can request."""
    for name, _ in size.pairs:
        if name.endswith(DEVICES):
            return Resources({name: amount for name, amount in size.pairs if not name.endswith(DEVICES)})
    return size
