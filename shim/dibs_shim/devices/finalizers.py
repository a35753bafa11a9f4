"""Adding a finalizer to a resource claim, whose spec must come back byte for byte.

The server compares opaque parameters as text, and any JSON that it makes of them has lost their spaces. So
a claim that Python's client has sent can be changed only in protobuf. A field that is appended to such a
message is merged into it, which spares us from knowing the rest.
"""

from dibs_shim.api.client import MERGE_PATCH, PROTOBUF, Client, Reply
from dibs_shim.rules.device_records import FINALIZER, DeviceClaim

_MAGIC = b"k8s\0"
_RAW = 2
"""Of the envelope, the field with the object."""
_METADATA, _RESOURCE_VERSION, _FINALIZERS = 1, 6, 14


async def protect(api: Client, path: str, claim: DeviceClaim) -> Reply:
    """On condition of the claim's version."""
    metadata = {"resourceVersion": claim.version, "finalizers": [*claim.finalizers, FINALIZER]}
    reply = await api.call("PATCH", path, {"metadata": metadata}, content_type=MERGE_PATCH)
    if reply.status != 422 or not claim.config:
        return reply
    stored = await api.call("GET", path, content_type=PROTOBUF)
    if not (stored.ok and stored.body.startswith(_MAGIC)):
        return reply
    added = _field(_RESOURCE_VERSION, claim.version.encode()) + _field(_FINALIZERS, FINALIZER.encode())
    raw = _fields(stored.body.removeprefix(_MAGIC))[_RAW] + _field(_METADATA, added)
    return await api.call("PUT", path, stored.body + _field(_RAW, raw), content_type=PROTOBUF)


def _field(number: int, value: bytes) -> bytes:
    head, length = bytearray([number << 3 | 2]), len(value)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + value


def _fields(message: bytes) -> dict[int, bytes]:
    """Of a message in which each has a length and a number below 16."""
    fields, at = {}, 0
    while at < len(message):
        number, length, shift, more = message[at] >> 3, 0, 0, 128
        while more:
            at += 1
            length, shift, more = length | (message[at] & 127) << shift, shift + 7, message[at] & 128
        fields[number], at = message[at + 1 : at + 1 + length], at + 1 + length
    return fields
