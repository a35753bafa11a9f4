"""Binds that the watch has not shown yet. A new core must count their room, though it did not decide them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dibs_core.decisions import Bind
from dibs_core.facts import BindFailed, Fact, PodChanged, PodGone
from dibs_core.records import Pod


class UnseenBinds:
    def __init__(self, pods: Mapping[str, Pod]) -> None:
        """`pods` stays as the watch shows them."""
        self._pods = pods
        self._own: dict[str, Bind] = {}
        self._inherited: dict[str, Bind] = {}
        """Those of earlier cores. The present one has been told that their pods are bound."""

    def add(self, bind: Bind) -> None:
        self._own[bind.pod.uid] = bind

    def hand_over(self) -> list[Pod]:
        """Every pod, for a new core."""
        self._inherited |= self._own
        self._own = {}
        pods = dict(self._pods)
        for uid in self._inherited.keys() & pods.keys():
            pods[uid] = self._assumed(pods[uid])
        return list(pods.values())

    def follow(self, fact: Fact) -> Sequence[Fact]:
        """What the fact means to the present core."""
        if not (self._own or self._inherited):
            return [fact]
        match fact:
            case PodChanged(pod) if pod.node or pod.outcome:
                self._forget(pod.uid)
            case PodChanged(pod) if pod.uid in self._inherited:
                return [PodChanged(self._assumed(pod))]
            case PodGone(uid):
                self._forget(uid)
            case BindFailed(uid) if self._forget(uid):
                # To the core no pod ever leaves its node and waits again.
                return [PodGone(uid), PodChanged(self._pods[uid])]
        return [fact]

    def _forget(self, uid: str) -> bool:
        """Tells whether the bind was inherited."""
        self._own.pop(uid, None)
        return self._inherited.pop(uid, None) is not None

    def _assumed(self, pod: Pod) -> Pod:
        if pod.node:
            return pod
        bind = self._inherited[pod.uid]
        return replace(
            pod, node=bind.node, admitted_at=bind.admitted_at, admitted_to=bind.queue, problem=None
        )
