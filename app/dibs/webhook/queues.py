"""Refuses a ConfigMap whose queue file dibs would refuse."""

from base64 import b64decode
from contextlib import suppress

from dibs.webhook.review import Answer, Object, Request, dig
from dibs_shim.queuefile import QueueFileError, parse
from dibs_shim.queuefile.configmap import KEY

_MOUNTED = "dibs"


def validate(request: Request) -> Answer:
    item = request.object or {}
    if item.get("kind") != "ConfigMap":
        return Answer()
    content, before = _file(item), _file(request.old_object)
    if content is None:
        needed = dig(item, "metadata", "name") == _MOUNTED
        return Answer(f"the ConfigMap has no key {KEY}, without which dibs cannot start" if needed else None)
    if content == before:
        return Answer()
    previous = None
    with suppress(QueueFileError):
        previous = None if before is None else parse(before, KEY)
    try:
        loaded = parse(content, KEY, reload=before is not None, previous=previous, strict=True)
    except QueueFileError as error:
        return Answer(str(error))
    return Answer(warnings=[str(note) for note in loaded.warnings])


def _file(item: Object | None) -> bytes | None:
    """As the kubelet would mount it."""
    if isinstance(text := dig(item, "data", KEY), str):
        return text.encode()
    packed = dig(item, "binaryData", KEY)
    return b64decode(packed) if isinstance(packed, str) else None
