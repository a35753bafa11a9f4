"""Warnings about weights and fair shares that will not do what they seem to."""

from dibs_core.config import QueueConfig, Template
from dibs_core.queues.policy import FAIR_SHARE, WEIGHT, Division, Policy
from dibs_shim.queuefile.source import Spot


def check_weights(root: QueueConfig, spot: Spot) -> None:
    if WEIGHT in root.properties:
        spot.at("properties", WEIGHT).warn(
            f"root has no siblings and {WEIGHT} is not inherited, so it is unused"
        )
    _check_children(root, spot, Policy().child(root.properties))


def _check_children(parent: QueueConfig, spot: Spot, policy: Policy) -> None:
    siblings: list[QueueConfig | Template] = [*parent.children, *filter(None, [parent.template])]
    by_guarantee = policy.division([each.properties for each in siblings]) is Division.BY_GUARANTEE
    outweighed = by_guarantee and any(each.guaranteed for each in siblings)
    for index, child in enumerate(parent.children):
        at = spot.at("queues", index)
        if outweighed and not child.guaranteed:
            at.warn(
                f"{child.name} has no guarantee beside siblings that do, so under {FAIR_SHARE} "
                f"they may take all that it borrows; give it a guarantee, or set {WEIGHT}"
            )
        if child.children:
            _check_children(child, at, policy.child(child.properties))
