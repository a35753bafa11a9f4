"""What a running gang has lost: which slots are short, whether their pods will come, and for how long."""

from math import inf

from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Gang, Group, Slot, Step
from dibs_core.model.states import SlotState

LOCKSTEP_TIMEOUT = 300.0
OWNER_PAUSE = 600.0
"""The longest that the Job controller waits before it replaces a pod."""


def lockstep(registry: Registry, gang: Gang) -> bool:
    workload = registry.workloads.get(gang.app.key)
    return workload is not None and workload.lockstep


def owed(registry: Registry, group: Group) -> bool:
    """Whether the group's missing members were lost, and their owner is known to want them back."""
    app = group.gang.app
    workload = registry.workloads.get(app.key)
    return group.complete and workload is not None and len(app.tasks) < workload.wanted


def stranded(registry: Registry, gang: Gang) -> bool:
    """Whether it is in lockstep, and a pod that is stuck may keep its owner from making a member."""
    return gang.app.key in registry.stranded and lockstep(registry, gang)


def repair_timeout(registry: Registry, gang: Gang) -> float:
    """Infinite if it is off."""
    assert gang.app.queue
    chosen = gang.app.queue.policy.repair_timeout
    return chosen or (LOCKSTEP_TIMEOUT if lockstep(registry, gang) else inf)


def follow(registry: Registry, slot: Slot, now: float) -> None:
    """Notes whether a running gang is short of this slot's member."""
    gang, member = slot.group.gang, slot.member
    if member is None:
        short = slot.state is SlotState.REPLACING
    elif member.step >= Step.BINDING or slot.state is SlotState.HELD:
        short = False
    else:
        short = slot.state is not SlotState.EXPIRED or lockstep(registry, gang)
    if not short:
        forget(registry, slot)
    elif slot not in gang.short:
        # After a restart, only the replacement tells when the loss was.
        gang.short[slot] = min(now, member.pod.created) if member else now
        registry.short[gang] = None


def forget(registry: Registry, slot: Slot) -> None:
    gang = slot.group.gang
    gang.mending.pop(slot, None)
    if gang.short.pop(slot, None) is not None and not gang.short:
        del registry.short[gang]
        gang.unrepaired = ""


def repair_due(registry: Registry, gang: Gang) -> float:
    """The timeout runs from when the first replacement came, or should have come."""
    since = inf
    for slot, lost_at in gang.short.items():
        if slot.member:
            since = min(since, max(lost_at, slot.member.pod.created), lost_at + OWNER_PAUSE)
        elif owed(registry, slot.group):
            since = min(since, lost_at + OWNER_PAUSE)
    return max(since, gang.admitted_at or 0) + repair_timeout(registry, gang)
