"""Reads a cluster as a standby would, until the core knows all of it."""

import asyncio
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from dibs.plan.progress import Progress
from dibs_core.config import Config
from dibs_core.facts import ControlsChanged
from dibs_core.history.spending import Count
from dibs_core.words import counted, listing
from dibs_shim.accounts.accounts import Accounts
from dibs_shim.accounts.configmaps import MAIN
from dibs_shim.api.client import Client, wait_for
from dibs_shim.clock import clock
from dibs_shim.controls import stored
from dibs_shim.metrics import Metrics
from dibs_shim.objects.kinds import Kind
from dibs_shim.queuefile import QueueFileError, parse
from dibs_shim.runtime.loop import Loop
from dibs_shim.runtime.replica import Settings
from dibs_shim.runtime.timekeeper import Timekeeper
from dibs_shim.workloads.tracker import PATIENCE

_FAILING_SECONDS = 10
_REFUSED_SECONDS = 1
"""Time for all refusals to come in, so that they are named together."""
_KEY = "queues.yaml"


class CannotRead(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Reading:
    loop: Loop
    """Its core has heard everything, and decided nothing."""
    in_force: Config | None
    not_in_force: str
    """Why no queue file in force is known."""
    notes: list[str]
    """What the plan has to do without."""


async def read(
    api: Client, config: Config | None, settings: Settings, progress: Progress, wanted: Sequence[Kind] = ()
) -> Reading:
    """With no queue file, the one in force. `wanted` has optional kinds that are to be read in any case."""
    api.may_write = lambda: False
    reply = await api.send("GET", "/api/v1/pods", params={"limit": "1"})
    if not reply.ok:
        raise CannotRead(f"cannot read the pods of {api.credentials.server}: {reply.message}")
    await Timekeeper(clock).ask(api)
    notes: list[str] = []
    in_force, cause = await _file_in_force(api)
    if (config := config or in_force) is None:
        raise CannotRead(f"no queue file in force is known, as {cause}; give --queues or --dibs-namespace")
    metrics = Metrics()
    loop = Loop(
        api,
        config,
        metrics,
        scheduler_names=settings.scheduler_names,
        trust_user_annotation=settings.trust_user_annotation,
        placeholder_image=settings.placeholder_image,
        leading=lambda: False,
    )
    loop.translator.catalog.want(*wanted)
    accounts = Accounts(api, loop.scheduler)
    await accounts.recall()
    spendings = loop.scheduler.history.usage.spendings
    if unread := [path for path, spending in spendings.items() if spending.count is Count.UNREADABLE]:
        notes.append(f"The plan does without the budget of {listing(unread, 10)}: {accounts.problem}.")
    if loop.scheduler.history.usage.since is None and accounts.problem:
        notes.append(
            f"The plan does without past usage and run times: ConfigMap {api.credentials.namespace}/{MAIN} "
            "is damaged, or may not be read."
        )
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(loop.feed.run()), group.create_task(loop.keeper.run())]
        while not (loop.feed.listed.is_set() and loop.feed.current and loop.keeper.sound.is_set()):
            await (asyncio.sleep(0.1) if loop.feed.listed.is_set() else wait_for(loop.feed.listed, 0.2))
            _check_watches(loop)
            progress(f"reading the cluster: {counted(len(loop.translator.pods), 'pod')} so far")
        for task in tasks:
            task.cancel()
    # An owner that is missing now is not waited for.
    loop.translator.workloads.clock = lambda: clock.steady() + PATIENCE
    for news in loop.translator.review(sys.maxsize):
        loop.tell(news)
    loop.tell(await _controls(api, notes))
    notes += [f"The plan does without {kind}." for kind in loop.feed.unread]
    if unreadable := int(next(iter(metrics.unreadable.collect())).samples[0].value):
        notes.append(f"dibs cannot make sense of {counted(unreadable, 'object')} of the cluster.")
    return Reading(loop, in_force, cause, notes)


def _check_watches(loop: Loop) -> None:
    """Part of a cluster can show room as free that the rest shows as taken, so it will not do."""
    failing = [watch for watch in loop.feed.watches if watch.error and not watch.current]
    refused = [watch for watch in failing if "forbidden" in watch.error]
    if any(watch.silent_for > _REFUSED_SECONDS for watch in refused):
        kinds = listing([watch.path.rpartition("/")[2] for watch in refused], len(refused))
        raise CannotRead(f"a plan needs the right to list and watch {kinds} in all namespaces")
    for watch in failing:
        if watch.silent_for > _FAILING_SECONDS:
            raise CannotRead(f"cannot read {watch.path}: {watch.error}")


async def _controls(api: Client, notes: list[str]) -> ControlsChanged:
    try:
        found = await stored.read(api, api.credentials.namespace) or stored.Stored({})
    except stored.Trouble as trouble:
        found = stored.Stored({}, str(trouble))
    if found.problem:
        notes.append(f"The plan may lack holds and boosts: {found.problem}.")
    return ControlsChanged(tuple(found.controls.values()))


async def _file_in_force(api: Client) -> tuple[Config | None, str]:
    """Or why none is known."""
    namespace = api.credentials.namespace
    selector = {"labelSelector": "app.kubernetes.io/name=dibs"}
    reply = await api.send("GET", f"/api/v1/namespaces/{namespace}/configmaps", params=selector)
    items = (reply.json().get("items") or ()) if reply.ok else ()
    texts = [item["data"][_KEY] for item in items if _KEY in (item.get("data") or ())]
    if not reply.ok:
        cause = f"the ConfigMaps of namespace {namespace} cannot be listed"
    elif len(texts) != 1:
        cause = f"namespace {namespace} has {'several' if texts else 'none'}"
    else:
        try:
            return parse(texts[0].encode(), _KEY).config, ""
        except QueueFileError:
            cause = f"the one in namespace {namespace} is invalid"
    return None, cause
