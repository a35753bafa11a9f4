"""Finds the queues in a file: they are the file itself, or a key of a ConfigMap in it."""

from dataclasses import replace

from dibs_shim.queuefile.document import BlockText, documents
from dibs_shim.queuefile.source import Source, Spot, quoted

KEY = "queues.yaml"


def unwrap(text: str, source: Source) -> tuple[str, Spot | None]:
    """The text of queues.yaml and its document, which is None if the text holds nothing."""
    found = documents(text, source)
    if found and all(spot.at("kind").value for spot in found):
        value = _value(found)
        text = value.value or ""
        if isinstance(text, BlockText):
            source = replace(source, lines_before=text.lines_before)
        else:
            source = replace(source, lines_before=value.line, quoted=True)
        text = str(text)
        found = documents(text, source)
    if len(found) > 1:
        raise found[1].error("a second YAML document; a queue file holds one")
    return text, found[0] if found else None


def holds_queues(document: Spot) -> bool:
    """Whether this is a ConfigMap with the queues in it."""
    data = document.at("data").value
    return document.at("kind").value == "ConfigMap" and isinstance(data, dict) and KEY in data


def objects(found: list[Spot]) -> list[Spot]:
    """The Kubernetes objects of these documents, with each List replaced by its items."""
    flat = []
    for spot in found:
        items = spot.at("items")
        if str(spot.at("kind").value).endswith("List") and isinstance(items.value, list):
            flat += objects([items.at(index) for index in range(len(items.value))])
        else:
            flat.append(spot)
    return flat


def _value(found: list[Spot]) -> Spot:
    candidates = objects(found)
    maps = [spot for spot in candidates if holds_queues(spot)]
    maps = [spot for spot in maps if spot.at("metadata", "name").value != "yunikorn-defaults"] or maps
    if len(maps) > 1:
        raise maps[1].error(f"a second ConfigMap with the key {KEY}; keep one")
    if not maps:
        for spot in candidates:
            if (packed := spot.at("binaryData", f"{KEY}.gz")).value:
                raise packed.error(f"dibs does not read {KEY}.gz; unpack it into data, as {KEY}")
        raise found[0].error(f"neither a queue file nor a ConfigMap with the key {KEY} under data")
    data = maps[0].at("data")
    for key in data.value:
        if key != KEY:
            data.at(key).warn(f"dibs does not act on the ConfigMap's key {quoted(key)}")
    value = data.at(KEY)
    if not isinstance(value.value, str | None):
        raise value.error(f"a ConfigMap holds text: write `{KEY}: |`")
    return value
