"""Writes an operator's order to the ConfigMap, under the operator's own rights."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import typer

from dibs.control import targets
from dibs.printable import printable
from dibs_core.controls import Action, Control
from dibs_shim.api.client import APPLY, MERGE_PATCH, Client
from dibs_shim.api.credentials import Credentials, KubeconfigError
from dibs_shim.clock import clock
from dibs_shim.controls import stored
from dibs_shim.controls.stored import Trouble
from dibs_shim.runtime.timekeeper import Timekeeper


@dataclass(frozen=True, slots=True)
class Order:
    action: Action | None
    """None releases."""
    kind: str
    name: str
    namespace: str | None
    reason: str
    dibs_namespace: str
    server: str | None = None


def carry_out(order: Order, kubeconfig: Path | None) -> int:
    return run_as_caller(partial(_carry_out, order=order), kubeconfig)


def run_as_caller(work: Callable[[Client], Awaitable[list[str]]], kubeconfig: Path | None) -> int:
    """Prints its lines or its trouble, and returns the exit status."""

    async def run() -> list[str]:
        async with Client(await Credentials.load(kubeconfig)) as api:
            return await work(api)

    try:
        lines = asyncio.run(run())
    except (Trouble, KubeconfigError) as error:
        typer.echo(f"dibs: {printable(' '.join(str(error).split()))}", err=True)
        return 1
    for line in lines:
        typer.echo(printable(line))
    return 0


async def _carry_out(api: Client, order: Order) -> list[str]:
    namespace = order.namespace or api.credentials.namespace
    found = await stored.read(api, order.dibs_namespace)
    if order.action:
        changes, lines = await _impose(api, order, order.action, namespace)
        if found is None:
            await _create(api, order.dibs_namespace)
    else:
        changes, lines = await _release(api, order, namespace, found.controls if found else {})
    await _patch(api, order.dibs_namespace, {"data": changes}, MERGE_PATCH)
    return [*lines, f"Warning: {found.problem}."] if found and found.problem else lines


async def _impose(
    api: Client, order: Order, action: Action, namespace: str
) -> tuple[Mapping[str, str | None], list[str]]:
    await Timekeeper(clock).ask(api)
    now, notes = clock.now(), []
    if order.kind == "queue":
        path = targets.queue_path(order.name)
        if not await targets.check_queue(api, order.dibs_namespace, order.server, path):
            notes.append("dibs did not answer, so whether there is such a queue has not been checked.")
        controls = [Control(action, "", path, now, order.reason)]
    else:
        found = await targets.applications(api, namespace, order.kind, order.name)
        controls = [Control(action, namespace, name, now, order.reason, uids) for name, uids in found.items()]
    done = "Held {}. What runs goes on." if action is Action.HOLD else "Boosted {}. It goes first in line."
    lines = [done.format(control.subject) for control in controls]
    return {stored.key_of(control): stored.text_of(control) for control in controls}, lines + notes


async def _release(
    api: Client, order: Order, namespace: str, controls: Mapping[str, Control]
) -> tuple[Mapping[str, str | None], list[str]]:
    here = {control.name for control in controls.values() if control.namespace == namespace}
    if order.kind == "queue":
        namespace, names = "", {targets.queue_path(order.name)}
    elif order.kind == "app":
        names = here & {order.name} or {name for name in here if targets.is_called(name, order.name)}
    else:
        names = await _named_by_pods(api, order, namespace, here)
    lifted = {key: c for key, c in controls.items() if c.namespace == namespace and c.name in names}
    if not lifted:
        where = f" in namespace {namespace}" if namespace else ""
        queues = sorted(f"queue/{c.name}" for c in controls.values() if not c.namespace)
        hint = f"; these queues are held: {', '.join(queues)}" if queues else ""
        raise Trouble(f"{order.kind}/{order.name}{where} has no hold or boost of its own{hint}")
    return dict.fromkeys(lifted), [f"Released {control.subject}." for control in lifted.values()]


async def _named_by_pods(api: Client, order: Order, namespace: str, controlled: set[str]) -> set[str]:
    """A Job has no pod between its retries, and its control stays."""
    try:
        return set(await targets.applications(api, namespace, order.kind, order.name))
    except Trouble as trouble:
        if any(targets.is_called(name, order.name) for name in controlled):
            raise Trouble(f"{trouble}; did you mean app/{order.name}?") from None
        raise


async def _create(api: Client, namespace: str) -> None:
    body = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": stored.NAME},
        "data": {"format": stored.FORMAT},
    }
    await _patch(api, namespace, body, APPLY, fieldManager="dibs-format")


async def _patch(api: Client, namespace: str, body: object, content_type: str, **params: str) -> None:
    path = f"{stored.collection(namespace)}/{stored.NAME}"
    reply = await api.send("PATCH", path, body, params=params, content_type=content_type)
    if not reply.ok:
        hints = {
            403: "; ask for the Role dibs-operator",
            404: "; if dibs is elsewhere, give --dibs-namespace",
        }
        what = "cannot be written" if reply.definite else "may not have been written"
        raise Trouble(f"ConfigMap {stored.NAME} {what}: {reply.message}{hints.get(reply.status, '')}")
