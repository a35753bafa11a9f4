"""Taints and cordons."""

import re
from collections.abc import Iterable
from typing import NamedTuple, cast

from dibs_core.records import NodeSpec
from dibs_core.rules import CORDONED, Penalty

COMPARISONS = ("Gt", "Lt")

_INTEGER = re.compile("0|-?[1-9][0-9]{0,18}")


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class NodeTaints(NamedTuple):
    """What a `NodeSpec.taints` is."""

    hard: tuple[Taint, ...] = ()
    soft: tuple[Taint, ...] = ()
    cordoned: bool = False
    features: tuple[str, ...] = ()
    """Those that its kubelet declares."""
    by_claim: frozenset[str] = frozenset()
    """The extended resources that it offers only through a claim for devices."""


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator not in COMPARISONS:
            return self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)
        if not (is_comparable(self.value) and is_comparable(taint.value)):
            return False
        excess = int(taint.value) - int(self.value)
        return excess > 0 if self.operator == "Gt" else excess < 0


Tolerations = frozenset[Toleration]

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_UNTAINTED = NodeTaints()


def is_comparable(value: str) -> bool:
    """Stricter than node affinity: no plus sign and no leading zero."""
    return bool(_INTEGER.fullmatch(value)) and -(2**63) <= int(value) < 2**63


def taints_of(node: NodeSpec) -> NodeTaints:
    return cast(NodeTaints, node.taints or _UNTAINTED)


def untolerated(tolerations: tuple[Tolerations, ...], taints: Iterable[Taint]) -> list[Taint]:
    return [
        taint
        for taint in taints
        if not all(any(toleration.tolerates(taint) for toleration in one_pods) for one_pods in tolerations)
    ]


def taint_refusal(tolerations: tuple[Tolerations, ...], node: NodeSpec) -> str | None:
    taints = taints_of(node)
    left = untolerated(tolerations, taints.hard) if taints.hard else []
    for taint in left:
        # A cordon comes last, so that it is named only where lifting it would do.
        if taint.key != _CORDON.key or not taints.cordoned:
            return f"have the untolerated taint {taint.key}"
    return CORDONED if taints.cordoned and (left or untolerated(tolerations, [_CORDON])) else None


def taint_penalty(tolerations: tuple[Tolerations, ...], nodes: Iterable[NodeSpec]) -> Penalty | None:
    """From 0 for the nodes with the fewest untolerated `PreferNoSchedule` taints to 1 for the most."""
    counts = {node.name: len(untolerated(tolerations, taints_of(node).soft)) for node in nodes}
    fewest, most = min(counts.values(), default=0), max(counts.values(), default=0)
    if fewest == most:
        return None
    return lambda node: (counts.get(node.name, most) - fewest) / (most - fewest)
