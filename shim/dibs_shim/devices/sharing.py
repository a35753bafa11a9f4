"""Whether a gang's missing members will share a claim that a member names, or each name their own."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from dibs_core.records import Pod
from dibs_shim.rules.device_requests import DeviceUse


@dataclass(slots=True)
class _Group:
    first: str
    """The name of the first pod."""
    common: frozenset[str]
    """The claims that all its pods have named, also those that have ended."""
    several: bool = False
    live: set[str] = field(default_factory=set)


class Sharing:
    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}
        self._group_of: dict[str, Hashable] = {}

    def note(self, pod: Pod, uses: tuple[DeviceUse, ...]) -> bool:
        """Tells whether something else is expected of missing members now."""
        named = frozenset(use.claim for use in uses if not (use.template or use.extended))
        if not named or pod.uid in self._group_of:
            return False
        self._group_of[pod.uid] = key = _key(pod)
        group = self._groups.setdefault(key, _Group(pod.name, named))
        before = group.common, group.several
        group.live.add(pod.uid)
        group.common, group.several = group.common & named, group.several or pod.name != group.first
        return before != (group.common, group.several)

    def forget(self, uid: str) -> None:
        if key := self._group_of.pop(uid, None):
            self._groups[key].live.remove(uid)
            if not self._groups[key].live:
                del self._groups[key]

    def may_share(self, pod: Pod, claim: str) -> bool:
        """With missing members. Of a pod that is not typical they take only the size, which must count it."""
        group = self._groups.get(self._group_of.get(pod.uid))
        return group is not None and pod.typical and claim in group.common

    def expected(self, member: Pod, uses: tuple[DeviceUse, ...]) -> Iterator[DeviceUse]:
        """One pod alone does not tell, so there must be room for either, unless a controller made it."""
        group = self._groups.get(_key(member))
        for use in uses:
            if group is None or use.template or use.extended or not use.spec:
                yield use
                continue
            if shared := use.claim in group.common:
                yield use
            if not (shared and (group.several or member.controller)):
                yield DeviceUse("", spec=use.spec.whole or use.spec)


def _key(pod: Pod) -> Hashable:
    return pod.key, pod.group, pod.role
