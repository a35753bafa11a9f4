"""Charging and freeing room, on nodes and in quotas alike. Nothing else writes these figures for good."""

from collections import Counter
from collections.abc import Collection
from math import inf

from dibs_core.cluster.index import Nodes
from dibs_core.cluster.node import Node
from dibs_core.ledger.billing import Billing
from dibs_core.ledger.ends import Ends
from dibs_core.model.application import Allocation, Application, Slot, Task
from dibs_core.queues.quota import ONE_APPLICATION, Account, Accounts, SharedCharge, cost
from dibs_core.queues.tree import Queue
from dibs_core.records import Shape, Traits
from dibs_core.resources import Resources


class Changes:
    """What has happened that could end a wait, since the waits were last looked at."""

    def __init__(self) -> None:
        self.freed: dict[Node, None] = {}
        self.grown: dict[Node, None] = {}
        """Nodes that have more room once finite work has left."""
        self.relieved: dict[Account, None] = {}
        self.neighbours: list[Traits] = []
        self.apps: dict[Application, None] = {}
        """Whose usage has changed."""
        self.rules = False
        self.shrunk = False
        self.replan = False

    def clear(self) -> None:
        self.freed, self.grown, self.relieved, self.neighbours, self.apps = {}, {}, {}, [], {}
        self.rules = self.shrunk = self.replan = False


class Ledger:
    def __init__(self, nodes: Nodes, ends: Ends, billing: Billing) -> None:
        self._nodes = nodes
        self._ends = ends
        self.billing = billing
        self._on_node: dict[Node, dict[Allocation, None]] = {}
        self._in_queue: dict[Queue, dict[Application, None]] = {}
        self._charged_to: dict[Account, dict[Application, None]] = {}
        self._guests_in: dict[Account, Counter[Application]] = {}
        """How many allocations of each application its guests pay for."""
        self.changes = Changes()

    def on_node(self, node: Node) -> Collection[Allocation]:
        return self._on_node.get(node, ())

    def in_queue(self, queue: Queue) -> Collection[Application]:
        """With those that have ended while their pods still have room."""
        return self._in_queue.get(queue, ())

    def charged_to(self, account: Account) -> Collection[Application]:
        """Those that hold room, of an account with a limit."""
        if account in self._guests_in:
            return dict.fromkeys([*self._charged_to.get(account, ()), *self._guests_in[account]])
        return self._charged_to.get(account, ())

    def join(self, app: Application, queue: Queue) -> None:
        self._in_queue.setdefault(queue, {})[app] = None
        queue.applications = len(self._in_queue[queue])

    def leave(self, app: Application, queue: Queue) -> None:
        del self._in_queue[queue][app]
        queue.applications -= 1
        if not queue.applications:
            del self._in_queue[queue]
        if app.ended_at is not None:
            self.billing.note_ended(app)
            # It is remembered for a while, and must not keep the accounts of a user who has gone.
            self.open_accounts(app, None)

    def charge(
        self, node: Node, shape: Shape, traits: Traits, holder: Task | Slot, since: float, punctual: bool
    ) -> Allocation:
        allocation = holder.allocation = Allocation(node, shape, traits, since, punctual)
        if isinstance(holder, Task):
            allocation.app, allocation.task, allocation.guest = holder.app, holder, holder.guest
        else:
            allocation.app, allocation.slot = holder.group.gang.app, holder
            allocation.guest = holder.member.guest if holder.member else None
        allocation.end, allocation.bounded = self._ends.estimate_end(allocation)
        self._enter(allocation)
        return allocation

    def free_if_unused(self, allocation: Allocation) -> None:
        if allocation.task or allocation.slot:
            self.retime(allocation)
        else:
            self._strike(allocation)
            self._nodes.forget_if_unused(allocation.node)

    def reshape(self, allocation: Allocation, shape: Shape, traits: Traits) -> None:
        differs = allocation.traits != traits
        takes_other_room = differs and (_takes_room(allocation.traits) or _takes_room(traits))
        if allocation.shape.size != shape.size or takes_other_room:
            self._strike(allocation)
            allocation.shape, allocation.traits = shape, traits
            self._enter(allocation)
        elif differs:
            self._relabel(allocation, traits)
        allocation.shape = shape

    def _relabel(self, allocation: Allocation, traits: Traits) -> None:
        """Frees no room. Each bind comes to this, as the API server copies the node's zone to the pod."""
        self._nodes.rules.remove(allocation.traits, allocation.node.name)
        self._nodes.rules.add(traits, allocation.node.name)
        self.changes.neighbours += (allocation.traits, traits)
        self.changes.replan = True
        allocation.traits = traits
        self.billing.note(allocation)

    def reshape_around(self, allocation: Allocation, shape: Shape, traits: Traits) -> None:
        """Gives a slot's room a new shape, but never less than the placeholder that is on it."""
        if allocation.task and not allocation.task.pod.shape.size.fits(shape.size):
            shape = Shape.of(shape.size | allocation.task.pod.shape.size, shape.selector)
        self.reshape(allocation, shape, traits)

    def repool(self, node: Node) -> None:
        """Moves the charges of a node that has changed pools."""
        for allocation in [held for held in self.on_node(node) if held.pool != node.pool]:
            self._strike(allocation)
            self._enter(allocation)

    def recount(self) -> None:
        """Moves the charges that have changed with the queue file's equivalents."""
        for allocation in [held for here in self._on_node.values() for held in here]:
            if (allocation.charge, allocation.shares) != self._cost(allocation):
                self._strike(allocation)
                self._enter(allocation)

    def retime(self, allocation: Allocation, since: float | None = None) -> None:
        if since is not None:
            allocation.since = since
        self.billing.note(allocation)
        end, bounded = self._ends.estimate_end(allocation)
        listed = allocation in self._ends.leaving
        if (
            end == allocation.end
            and bounded == allocation.bounded
            and (end == inf or listed == allocation.leaving)
        ):
            return
        self.changes.replan = True
        self._enter_end(allocation, -1)
        allocation.end, allocation.bounded = end, bounded
        self._enter_end(allocation, 1)

    def transfer(self, allocation: Allocation, app: Application | None) -> None:
        """Charges the allocation to the quotas of another application, or of none."""
        if allocation.app is not app:
            self._strike(allocation)
            allocation.app = app
            allocation.guest = allocation.task.guest if app and allocation.task else None
            allocation.end, allocation.bounded = self._ends.estimate_end(allocation)
            self._enter(allocation)

    def recharge(self, allocation: Allocation, guest: Accounts | None) -> None:
        """Charges the allocation to another user of its application or, with none, to the application's."""
        if allocation.guest is not guest:
            self._strike(allocation)
            allocation.guest = guest
            self._enter(allocation)

    def open_accounts(self, app: Application, payer: Accounts | None) -> None:
        """Moves all that an application uses to these accounts, but for what its guests pay."""
        if app.allocations:
            self._list(app, False)
        app.payer, app.limited = payer, payer.limited if payer else ()
        if app.allocations:
            self._list(app, True)
        own = (app.own or Account(app.queue.path)) if app.queue and app.queue.policy.fair else None
        accounts = payer.all if payer else ()
        accounts = (*accounts, own) if own else accounts
        charged = accounts != app.accounts and (app.running or bool(app.allocations))
        if charged:
            self._post_all(app, -1)
        app.own, app.accounts = own, accounts
        if charged:
            self._post_all(app, 1)

    def start(self, app: Application, since: float, backfilled_at: int | None = None) -> None:
        if backfilled_at is not None:
            app.backfilled_at = backfilled_at
        if app.started_at is None:
            app.started_at, app.running = since, app.ended_at is None
            if app.running:
                self._count(app, 1)

    def stop(self, app: Application, ended_at: float | None = None) -> None:
        """The application has ended or, with no time given, is back to waiting."""
        if app.running:
            self._count(app, -1)
            app.running = False
        if ended_at is None:
            app.started_at = None
        elif app.queue:
            self._ends.predictor.application_ended(app, ended_at)
        else:
            self.billing.note_ended(app)
        app.ended_at = ended_at

    def _count(self, app: Application, sign: int) -> None:
        for account in app.accounts:
            if sign > 0:
                account.used.add(ONE_APPLICATION)
            else:
                account.used.subtract(ONE_APPLICATION)
                self.changes.relieved[account] = None

    def _list(self, app: Application, holds_room: bool) -> None:
        for account in app.limited:
            apps = self._charged_to.setdefault(account, {})
            if holds_room:
                apps[app] = None
            elif len(apps) > 1:
                del apps[app]
            else:
                del self._charged_to[account]

    def _count_guest(self, app: Application, guest: Accounts, step: int) -> None:
        for account in guest.limited:
            apps = self._guests_in.setdefault(account, Counter())
            apps[app] += step
            if not apps[app]:
                del apps[app]
            if not apps:
                del self._guests_in[account]

    def _post_all(self, app: Application, sign: int) -> None:
        if app.running:
            self._count(app, sign)
        alike = Counter((held.accounts, held.charge, held.end == inf) for held in app.allocations)
        for (accounts, charge, endless), count in alike.items():
            size = charge * (count * sign)
            for account in accounts:
                account.used.add(size)
                if endless:
                    account.long_running.add(size)
        for allocation in (held for held in app.allocations if held.shares):
            for account in allocation.accounts:
                account.share(allocation.shares, sign)
        self.changes.relieved.update(dict.fromkeys(app.accounts))
        self.changes.apps[app] = None

    def _cost(self, allocation: Allocation) -> tuple[Resources, tuple[SharedCharge, ...]]:
        size, charges = allocation.shape.size, allocation.traits.charges
        return cost(size, charges, allocation.node.pool, self._nodes.equivalents)

    def _enter(self, allocation: Allocation) -> None:
        node, size, app = allocation.node, allocation.shape.size, allocation.app
        allocation.pool = node.pool
        allocation.charge, allocation.shares = self._cost(allocation)
        self._on_node.setdefault(node, {})[allocation] = None
        node.allocations += 1
        self._nodes.stranding.count(allocation.shape, 1)
        node.free.subtract(size)
        self._nodes.touched[node] = None
        self._nodes.rules.add(allocation.traits, node.name)
        self.changes.neighbours.append(allocation.traits)
        if app:
            if app.limited and not app.allocations:
                self._list(app, True)
            app.allocations[allocation] = None
            self.changes.apps[app] = None
            if allocation.guest:
                self._count_guest(app, allocation.guest, 1)
            for account in allocation.accounts:
                account.used.add(allocation.charge)
                if allocation.shares:
                    account.share(allocation.shares, 1)
            self.billing.note(allocation)
        self._enter_end(allocation, 1)

    def _strike(self, allocation: Allocation) -> None:
        node, size, app = allocation.node, allocation.shape.size, allocation.app
        del self._on_node[node][allocation]
        node.allocations -= 1
        self._nodes.stranding.count(allocation.shape, -1)
        if not node.allocations:
            del self._on_node[node]
        node.free.add(size)
        self._nodes.touched[node] = None
        self._nodes.rules.remove(allocation.traits, node.name)
        self.changes.neighbours.append(allocation.traits)
        self.changes.freed[node] = None
        self.changes.replan = True
        if app:
            del app.allocations[allocation]
            if not app.allocations:
                self._list(app, False)
            self.changes.apps[app] = None
            if allocation.guest:
                self._count_guest(app, allocation.guest, -1)
            for account in allocation.accounts:
                account.used.subtract(allocation.charge)
                if allocation.shares:
                    account.share(allocation.shares, -1)
            for account in allocation.limited:
                self.changes.relieved[account] = None
        self._enter_end(allocation, -1)
        self.billing.note_freed(allocation)

    def _enter_end(self, allocation: Allocation, sign: int) -> None:
        allocation.node.revision += 1
        if allocation.end < inf:
            (self._ends.add if sign > 0 else self._ends.remove)(allocation)
            return
        size, node = allocation.shape.size, allocation.node
        self._nodes.long_running_changed()
        if sign > 0:
            node.free_after_finite.subtract(size)
            self.changes.shrunk = True
        else:
            node.free_after_finite.add(size)
            self.changes.grown[node] = None
        for account in allocation.accounts:
            (account.long_running.add if sign > 0 else account.long_running.subtract)(allocation.charge)


def _takes_room(traits: Traits) -> bool:
    """Whether they may stand for room that the size leaves out, such as a port or a device."""
    return traits.stateful or bool(traits.charges)
