"""Freeing books that were given up, a little at a time. The garbage collector would take seconds at once."""

from collections.abc import Iterator

from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Gang, Task


def discard(ctx: Context) -> Iterator[None]:
    """It only cuts circles of references, so the books may be half changed.

    Someone who is in the middle of listing them finds that the applications have ended.
    """
    registry, ledger = ctx.registry, ctx.ledger
    gangs = [gang for gangs in registry.gangs.values() for gang in gangs]
    rooms = [room for node in ctx.world.nodes.by_name.values() for room in ledger.on_node(node)]
    tasks, apps = list(registry.tasks.values()), [*registry.apps.values(), *ctx.agenda.dirty]
    yield
    yield from ctx.backlog.dismantle()
    ctx.world.nodes.eligible.forget()
    del ctx.world.nodes.fits
    ctx.agenda.evictions.clear()
    # With what indexes them gone, each record is freed as it leaves these lists.
    del ctx, registry, ledger
    yield
    while gangs:
        _cut_gang(gangs.pop())
        yield
    while apps:
        _cut_application(apps.pop())
        yield
    while rooms:
        room = rooms.pop()
        room.app = room.task = room.slot = room.entry = None
        yield
    while tasks:
        _cut_task(tasks.pop())
        yield


def _cut_gang(gang: Gang) -> None:
    for slot in gang.slots:
        slot.member = slot.placeholder = None
    gang.dismantle()
    gang.short, gang.mending, gang.prospects = {}, {}, {}


def _cut_application(app: Application) -> None:
    app.tasks, app.allocations = {}, {}
    app.gang, app.declarer, app.carriers = None, None, ()


def _cut_task(task: Task) -> None:
    task.app = task.allocation = task.slot = task.group = None
