"""A receipt as an annotation of a bound pod."""

import json
from functools import lru_cache
from typing import Annotated

from pydantic import Field

from dibs_core.records import NO_RECEIPT, Receipt
from dibs_core.resources import Resources
from dibs_shim.objects.models.checked import Checked
from dibs_shim.objects.quantity import of_devices

_LONGEST = 8192
_MOST_NAMES, _MOST_DEVICES = 16, 256
"""The pod's owner can write a receipt, and must not spend its queue's budget with one."""
_Name = Annotated[str, Field(pattern=r"^[^@/]+/[^@/]+$", max_length=320)]
_Devices = dict[_Name, str]


class _Annotation(Checked):
    pool: str = ""
    devices: _Devices = Field({})
    shared: dict[str, _Devices] = Field({})


def read_receipt(text: str) -> Receipt:
    """What cannot be read counts as none."""
    return _parse(text) if 0 < len(text) <= _LONGEST else NO_RECEIPT


@lru_cache(maxsize=1024)
def receipt_text(receipt: Receipt) -> str:
    fields = {
        "pool": receipt.pool,
        "devices": _spelt(receipt.devices),
        "shared": {claim: _spelt(devices) for claim, devices in receipt.shared},
    }
    return json.dumps({key: value for key, value in fields.items() if value}, separators=(",", ":"))


def _spelt(devices: Resources) -> dict[str, str]:
    return {name: str(amount) for name, amount in devices.pairs}


@lru_cache(maxsize=1024)
def _parse(text: str) -> Receipt:
    try:
        found = _Annotation.model_validate_json(text)
        shared = tuple((claim, _amounts(devices)) for claim, devices in found.shared.items())
        own = _amounts(found.devices)
    except ValueError:
        return NO_RECEIPT
    # What is counted in small units, such as a device's memory, is in the pod's own requests.
    own = Resources({name: amount for name, amount in own.pairs if amount <= _MOST_DEVICES})
    total = sum((devices for _, devices in shared), own)
    credible = len(total) <= _MOST_NAMES and max(total.values(), default=0) <= _MOST_DEVICES
    return Receipt(found.pool, own, shared) if credible else Receipt(found.pool)


def _amounts(devices: _Devices) -> Resources:
    return Resources({name: of_devices(name, text) for name, text in devices.items()})
