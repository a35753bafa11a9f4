"""Which resources are devices. Those by claim count by class, under the name that a ResourceQuota uses."""

import re
from functools import lru_cache

from dibs_core.resources import Resources, is_extended

DEVICES = ".deviceclass.resource.k8s.io/devices"
"""Follows the name of the class."""

_FITTINGS = re.compile(
    r"([^/]*\.)?(kubernetes\.io|kubevirt\.io|openshift\.io|vpc\.amazonaws\.com|networking\.gke\.io"
    r"|kubernetes\.azure\.com|sgx\.intel\.com|squat\.ai|rdma|smarter-devices)/"
)
"""Network interfaces, files in /dev and the like, which ordinary nodes offer as extended resources too."""


@lru_cache(maxsize=4096)
def devices_in(size: Resources) -> tuple[str, ...]:
    """The names of the GPUs and the like that a node offers, or a pod asks for."""
    return tuple(name for name in size if is_extended(name) and not _FITTINGS.match(name))


@lru_cache(maxsize=4096)
def only_devices(size: Resources) -> Resources:
    return Resources({name: amount for name, amount in size.pairs if name.endswith(DEVICES)})


def without_devices(size: Resources) -> Resources:
    """What containers can request."""
    for name, _ in size.pairs:
        if name.endswith(DEVICES):
            return Resources({name: amount for name, amount in size.pairs if not name.endswith(DEVICES)})
    return size
