"""A scenario's labels, taints, selectors and tolerations, as the real node rules take them."""

import re
from collections.abc import Iterator, Sequence

from dibs.simulate.values import check_keys, entries, text_at
from dibs_shim.queuefile.source import Spot, quoted
from dibs_shim.rules.labels import equal_to
from dibs_shim.rules.selectors import NodeDemands, Selector
from dibs_shim.rules.taints import COMPARISONS, NodeTaints, Taint, Toleration, is_comparable

_SOFT = "PreferNoSchedule"
_EFFECTS = ("NoSchedule", _SOFT, "NoExecute")
_TAINT = re.compile(r"([^=:\s]+)(?:=([^=:\s]*))?:(\w+)")


def labels_at(entry: Spot, key: str) -> dict[str, str]:
    spot = entry.at(key)
    if not isinstance(spot.value, dict | None):
        raise spot.error(f"{key!r} must be a mapping such as {{topology.kubernetes.io/zone: a}}")
    for name in spot.value or ():
        if "=" in name:
            raise spot.at(name).error(f"write {quoted(name)} as {quoted(name.replace('=', ': ', 1))}")
    return {name: text_at(spot, name) for name in spot.value or ()}


def taints_of(node: Spot) -> NodeTaints | None:
    taints = [_taint(spot) for spot in _items(node, "taints")]
    hard = tuple(taint for taint in taints if taint.effect != _SOFT)
    return NodeTaints(hard, tuple(taint for taint in taints if taint.effect == _SOFT)) if taints else None


def selector_of(job: Spot) -> Selector | None:
    labels = equal_to(labels_at(job, "nodeSelector"))
    tolerations = frozenset(map(_toleration, _items(job, "tolerations")))
    return Selector.of(NodeDemands(labels), (tolerations,), ()) if labels or tolerations else None


def _items(entry: Spot, key: str) -> Iterator[Spot]:
    return iter(()) if entry.at(key).value is None else entries(entry.at(key), key)


def _taint(spot: Spot) -> Taint:
    """As in a Node, or as `kubectl taint` takes it."""
    if isinstance(spot.value, str):
        if not (parts := _TAINT.fullmatch(spot.value.strip())):
            raise spot.error(
                f"a taint reads key=value:NoSchedule or key:NoSchedule, not {quoted(spot.value)}"
            )
        return Taint(parts[1], parts[2] or "", _one_of(spot, "effect", parts[3], _EFFECTS))
    check_keys(spot, "a taint", "key effect value timeAdded", required=2)
    effect = _one_of(spot, "effect", text_at(spot, "effect"), _EFFECTS)
    return Taint(text_at(spot, "key"), text_at(spot, "value"), effect)


def _toleration(spot: Spot) -> Toleration:
    check_keys(spot, "a toleration", "key operator value effect tolerationSeconds", required=0)
    key, operator, value, effect = (text_at(spot, name) for name in Toleration._fields)
    operator = _one_of(spot, "operator", operator or "Equal", ("Equal", "Exists", *COMPARISONS))
    if operator == "Exists" and value:
        raise spot.at("value").error("a toleration with the operator Exists takes no 'value'")
    if operator != "Exists" and not key:
        raise spot.error("a toleration needs 'key', unless its operator is Exists")
    if operator in COMPARISONS and not is_comparable(value):
        raise spot.at("value").error(f"the operator {operator} needs an integer, not {quoted(value)}")
    return Toleration(key, operator, value, effect and _one_of(spot, "effect", effect, _EFFECTS))


def _one_of(spot: Spot, key: str, word: str, choices: Sequence[str]) -> str:
    if word not in choices:
        raise spot.at(key).error(f"{key!r} must be one of {', '.join(choices)}, not {quoted(word)}")
    return word
