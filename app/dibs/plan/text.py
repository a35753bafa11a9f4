"""A plan as people read it: a summary, then each queue with the gravest first."""

from collections.abc import Iterator

from dibs.plan.records import Effect, Excess, ManifestPlan, Move, Plan, Prospect, QueuePlan
from dibs.printable import printable
from dibs.web.views.amounts import beside
from dibs_core.words import counted, listing

_MOST = 10
"""Lines of one kind in one queue. Evictions and failures are never left out."""
_NO_QUEUE = "no queue"


def lines(plan: Plan | ManifestPlan) -> Iterator[str]:
    return map(printable, _lines(plan) if isinstance(plan, Plan) else _manifest_lines(plan))


def _manifest_lines(plan: ManifestPlan) -> Iterator[str]:
    yield f"Plan for {counted(len(plan.applications), 'application')}, at {plan.time}. Nothing was submitted."
    yield from (f"Note: {note}" for note in plan.notes)
    for prospect in plan.applications:
        yield ""
        yield f"{prospect.subject}, in namespace {prospect.namespace}"
        yield from (f"  {word:7} {text}" for word, text in _prospect(prospect))


def _prospect(prospect: Prospect) -> Iterator[tuple[str, str]]:
    yield "Queue", prospect.queue or "none"
    groups = listing([f"{count:,} {name}" for name, count in prospect.gang.items()])
    members = counted(sum(prospect.gang.values()), "member") + f" ({groups})" * (len(prospect.gang) > 1)
    yield "Gang", members if prospect.gang else "none"
    if starts := prospect.starts:
        when = f"after about {starts.after_seconds} s" if starts.after_seconds else "at once"
        nodes = listing(sorted(set(filter(None, starts.pods.values()))), _MOST)
        yield "Starts", f"{counted(len(starts.pods), 'pod')} {when}, on {nodes}"
    for word, effect in (("Fails", prospect.fails), ("Waits", prospect.waits)):
        if effect:
            yield word, f"{counted(len(effect.pods), 'pod')}: {effect.reason}: {effect.message}"
    if prospect.waits:
        yield "When", prospect.start_text or "no estimate"
    for text in [_effect(effect) for effect in prospect.evicts] or ["nothing"]:
        yield "Evicts", text


def _lines(plan: Plan) -> Iterator[str]:
    yield (
        f"Plan for {counted(plan.applications, 'application')} of {listing(plan.scheduler_names)} "
        f"on {counted(plan.nodes, 'node')}, at {plan.time}. Nothing was changed."
    )
    yield ""
    over = [queue.queue or "" for queue in plan.queues if queue.over_max]
    yield f"  Over maximum  {listing(over) or 'none'}"
    yield f"  Evicted       {_total([effect for queue in plan.queues for effect in queue.evicted])}"
    if plan.summary["fails"]:
        yield f"  Fail          {_total([effect for queue in plan.queues for effect in queue.fails])}"
    yield f"  Change queue  {counted(moves, 'application') if (moves := plan.summary['moves']) else 'none'}"
    yield f"  Start         {_total([effect for queue in plan.queues for effect in queue.starts])}"
    yield f"  Wait          {_total([effect for queue in plan.queues for effect in queue.waits])}"
    if plan.notes:
        yield ""
        yield from (f"Note: {note}" for note in plan.notes)
    for queue in plan.queues:
        yield ""
        yield queue.queue or "In no queue"
        yield from _queue(queue)


def _total(effects: list[Effect]) -> str:
    pods = counted(sum(len(effect.pods) for effect in effects), "pod")
    return f"{counted(len(effects), 'application')}, {pods}" if effects else "none"


def _queue(queue: QueuePlan) -> Iterator[str]:
    for word, texts, most in (
        ("over", list(map(_excess, queue.over_max)), _MOST),
        ("evicted", list(map(_effect, queue.evicted)), None),
        ("fails", list(map(_effect, queue.fails)), None),
        ("moves", list(map(_move, queue.moves)), _MOST),
        ("starts", list(map(_effect, queue.starts)), _MOST),
        ("waits", list(map(_effect, queue.waits)), _MOST),
    ):
        yield from (f"  {word:8} {text}" for text in texts[:most])
        if most and len(texts) > most:
            yield f"  {word:8} and {len(texts) - most:,} more, which -o json lists"


def _excess(excess: Excess) -> str:
    name, used, most = excess.resource, excess.used, excess.max
    whose = f" of {excess.holder}" if excess.holder else ""
    return f"{name}{whose}: {beside(name, used, most)} in use, and the maximum is {beside(name, most, used)}"


def _move(move: Move) -> str:
    name, before, after = f"{move.namespace}/{move.application}", move.before or _NO_QUEUE, move.after
    if move.stays:
        return f"{name} runs on in {before}; a later run {f'goes to {after}' if after else 'is rejected'}"
    return f"{name} from {before} to {after or _NO_QUEUE}"


def _effect(effect: Effect) -> str:
    when = f", after {effect.after_seconds} s" if effect.after_seconds else ""
    why = "".join(f": {part}" for part in (effect.reason, effect.message) if part)
    return f"{effect.namespace}/{effect.application} ({counted(len(effect.pods), 'pod')}{when}){why}"
