"""Giving a pod the deadline that its queue sets."""

from dibs_core.decisions import Bind
from dibs_shim.api import pods
from dibs_shim.api.client import MERGE_PATCH, Client
from dibs_shim.writes.binds import Refused
from dibs_shim.writes.events import Events

_NO_RIGHT = " dibs needs the right to patch pods, which the chart's value setDeadlines grants."


async def impose(api: Client, events: Events, bind: Bind) -> None:
    """Raises `Refused`: others' promises may rest on the deadline, so the pod must not run without it."""
    pod = bind.pod
    patch = {"metadata": {"uid": pod.uid}, "spec": {"activeDeadlineSeconds": bind.deadline}}
    reply = await api.call("PATCH", pods.path(pod), patch, content_type=MERGE_PATCH)
    if reply.ok:
        message = f"Queue {bind.queue} lets a pod run for {bind.deadline} s at most (dibs.runtime.max)."
        events.post(pod, "DeadlineSet", f"{message} That is now its activeDeadlineSeconds.")
    elif await pods.fetch(api, pod) is not None:
        hint = _NO_RIGHT if 'cannot patch resource "pods"' in reply.message else ""
        raise Refused(f"the deadline of dibs.runtime.max could not be set: {reply.message}.{hint}")
