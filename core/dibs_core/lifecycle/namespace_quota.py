"""What ResourceQuotas can spare for a gang's missing members, its placeholders and its deadlines."""

from dataclasses import replace

from dibs_core.lifecycle.context import Context
from dibs_core.model.application import MISSING, Gang, Group, Step
from dibs_core.records import Problem, Reason
from dibs_core.resources import NOTHING, Resources, Tally
from dibs_core.words import listing


def for_placeholders(ctx: Context, gang: Gang) -> Tally | None:
    """What placeholders may take without locking real members out.

    None where there is no limit, and where not even the members could be created: then the server's
    refusal of a placeholder is what keeps the gang from starting, and says why.
    """
    left = ctx.registry.namespace_quotas.get(gang.app.key[0])
    if not left or (not gang.running and _exceeded(ctx, gang)):
        return None
    others = [other for other in ctx.registry.gangs[gang.app.key[0]] if other is gang or other.admitted]
    wanted = sum((_to_come(ctx, other, requested=True) for other in others), NOTHING)
    return Tally({name: amount - wanted.get(name, 0) for name, amount in left.items()})


def problem(ctx: Context, gang: Gang) -> Problem | None:
    """Why a gang that has not started could not be whole, if it is certain that a quota would see to that."""
    if gang.running or not ctx.registry.namespace_quotas.get(gang.app.key[0]):
        return None
    if ctx.now >= gang.gathered_at and (quotas := _locked_out(ctx, gang)):
        message = f"The missing members of gang {gang.app.name} would exceed ResourceQuota {listing(quotas)}."
    elif quotas := _exceeded_by_deadlines(ctx, gang):
        message = (
            f"With the deadline of dibs.runtime.max, the members of gang {gang.app.name} are in the scope "
            f"Terminating, where they would exceed ResourceQuota {listing(quotas)}."
        )
    else:
        return None
    return Problem(Reason.QUOTA_EXCEEDED, message)


def _exceeded_by_deadlines(ctx: Context, gang: Gang) -> list[str]:
    """A deadline cannot be taken off again, so two gangs that each got some would wait on each other."""
    if not (wanted := _deadlines_cost(ctx, gang)):
        return []
    if gang.admitted and any(task.step is not Step.WAITING for task in gang.app.tasks):
        # They are being set, and the quota may show that before the pods do.
        return []
    namespace = gang.app.key[0]
    others = (other for other in ctx.registry.gangs[namespace] if other.admitted and other is not gang)
    total = sum((_deadlines_cost(ctx, other) for other in others), wanted)
    left = ctx.registry.namespace_quotas[namespace]
    return [name for name in wanted if total[name] > left.get(name, total[name])]


def _deadlines_cost(ctx: Context, gang: Gang) -> Resources:
    """What its unbound members will take of the quotas that count only pods with a deadline."""
    total, queue, costs = NOTHING, gang.app.queue, ctx.world.rules.quota_costs
    if queue is None or queue.policy.runtime_max is None:
        return total
    for need, count, _ in gang.batches():
        pod = need.task.pod if need.task else (need.group and need.group.typical) or gang.owner
        counted_already = need.task is not None and pod.runs_at_most is not None
        if pod.finite and not counted_already:
            before, _ = costs(need.shape.size, replace(pod, runs_at_most=None), pod)
            after, _ = costs(need.shape.size, replace(pod, runs_at_most=queue.policy.runtime_max), pod)
            total += after.beyond(before) * count
    return total


def _locked_out(ctx: Context, gang: Gang) -> list[str]:
    """The quotas that would refuse missing members although they let the cheaper placeholders through."""
    exceeded = _exceeded(ctx, gang)
    known = [
        _costs(ctx, group) for group in gang.groups.values() if exceeded and group.missing and group.typical
    ]
    return [name for name in exceeded if any(name in member.beyond(cheap) for member, cheap in known)]


def placeholder_cost(ctx: Context, group: Group, left: Tally) -> Resources:
    return Resources({name: amount for name, amount in _costs(ctx, group)[1].pairs if name in left})


def _costs(ctx: Context, group: Group) -> tuple[Resources, Resources]:
    owner = group.gang.owner
    return ctx.world.rules.quota_costs(group.size, group.typical or owner, owner)


def _exceeded(ctx: Context, gang: Gang) -> list[str]:
    """The quotas that could not cover the missing members even if the gang had no placeholders."""
    if not (left := ctx.registry.namespace_quotas.get(gang.app.key[0])):
        return []
    lacking = Tally(_to_come(ctx, gang, requested=False))
    for group in gang.groups.values():
        own = group.slots if gang.admitted else gang.shown
        lacking.subtract(
            _costs(ctx, group)[1] * sum(bool(slot.placeholder) for slot in own if slot.group is group)
        )
    return [name for name, amount in left.items() if lacking.get(name, 0) > amount]


def _to_come(ctx: Context, gang: Gang, requested: bool) -> Resources:
    """What the missing members will take, with or without the placeholders that are on their way."""
    total = NOTHING
    for group in gang.groups.values():
        made = group.kinds.get(MISSING, ())
        if count := len(made) + group.unmade * (ctx.now < gang.expires_at):
            member, placeholder = _costs(ctx, group)
            total += member * count + placeholder * (sum(slot.requested for slot in made) if requested else 0)
    return total
