"""What a running gang has lost: which slots are short, whether their pods will come, and for how long."""

from math import inf

from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Gang, Group, Slot, Step
from dibs_core.model.states import SlotState

LOCKSTEP_TIMEOUT = 300.0
OWNER_PAUSE = 600.0
"""The longest that the Job controller waits before it replaces a pod."""


def lockstep(registry: Registry, gang: Gang) -> bool:
    """A driver works while it is short of workers, even in a PodGroup."""
    workload = registry.workloads.get(gang.app.key)
    return workload is not None and workload.lockstep and not gang.app.first_pod.driver


def owed(registry: Registry, group: Group) -> bool:
    """Whether the group's missing members were lost, and their owner is known to want them back."""
    return group.complete and _wants_more(registry, group.gang)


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
    gang = slot.group.gang
    if not _is_short(registry, slot):
        forget(registry, slot)
    elif slot not in gang.short:
        gang.short[slot] = _short_since(slot, now)
        registry.short[gang] = min(gang.short[slot], registry.short.get(gang, inf))


def forget(registry: Registry, slot: Slot) -> None:
    gang = slot.group.gang
    gang.mending.pop(slot, None)
    if gang.short.pop(slot, None) is not None and not gang.short:
        del registry.short[gang]
        gang.unrepaired = ""


def repair_due(registry: Registry, gang: Gang) -> float:
    """The timeout runs from when the first replacement came, or should have come."""
    since, overdue = inf, registry.short[gang] + OWNER_PAUSE
    for slot, lost_at in gang.short.items():
        if slot.member:
            since = min(since, max(lost_at, slot.member.pod.created), overdue)
        elif _wants_more(registry, gang):
            since = min(since, overdue)
    return max(since, gang.admitted_at or 0) + repair_timeout(registry, gang)


def _wants_more(registry: Registry, gang: Gang) -> bool:
    workload = registry.workloads.get(gang.app.key)
    return workload is not None and len(gang.app.tasks) < workload.wanted


def _is_short(registry: Registry, slot: Slot) -> bool:
    gang, member, state = slot.group.gang, slot.member, slot.state
    if state is SlotState.HELD or state is SlotState.DONE or (member and member.step >= Step.BINDING):
        return False
    if member:
        return state is not SlotState.EXPIRED or lockstep(registry, gang)
    if state is SlotState.REPLACING:
        return True
    # A Job makes all its pods at once. Other owners may be waiting for a role to be ready, or to end.
    workload = registry.workloads.get(gang.app.key)
    return workload is not None and workload.remaining and _wants_more(registry, gang)


def _short_since(slot: Slot, now: float) -> float:
    """After a restart, only the pod that was made for the slot tells when its member was lost."""
    if witness := slot.member or slot.placeholder:
        return min(now, witness.pod.created)
    admitted_at = slot.group.gang.admitted_at
    never_came = slot.state is SlotState.EXPIRED
    return admitted_at if never_came and admitted_at is not None else now
