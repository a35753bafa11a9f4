"""Giving a pod the deadline that its queue sets."""

from dibs_core.decisions import Bind, Prepare
from dibs_shim.api import pods
from dibs_shim.api.client import MERGE_PATCH, Client
from dibs_shim.writes.events import Events

_NO_RIGHT = " dibs needs the right to patch pods, which the chart's value setDeadlines grants."


class Deadlines:
    def __init__(self, api: Client, events: Events) -> None:
        self._api = api
        self._events = events
        self._set: dict[str, int] = {}
        """By uid, those set ahead of a bind, which is often decided before the watch shows them."""

    async def impose(self, decision: Bind | Prepare) -> str | None:
        """Why it was refused. Others' promises may rest on it, so the pod must then not run."""
        pod, deadline = decision.pod, decision.deadline
        if deadline in (self._set.pop(pod.uid, None), None):
            return None
        patch = {"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": deadline}}
        reply = await self._api.call("PATCH", pods.path(pod), patch, content_type=MERGE_PATCH)
        if reply.ok:
            if deadline and isinstance(decision, Prepare):
                self._set[pod.uid] = deadline
            message = f"Queue {decision.queue} lets a pod run for {deadline} s at most (dibs.runtime.max)."
            self._events.post(pod, "DeadlineSet", f"{message} That is now its activeDeadlineSeconds.")
        elif await pods.fetch(self._api, pod) is not None:
            hint = _NO_RIGHT if 'cannot patch resource "pods"' in reply.message else ""
            return f"the deadline of dibs.runtime.max could not be set: {reply.message}.{hint}"
        return None

    def forget(self, uid: str) -> None:
        self._set.pop(uid, None)
