"""Warnings about jobs that do not get the queue that they ask for."""

from collections import Counter
from collections.abc import Iterator, Sequence

from dibs.simulate.workload import Job
from dibs_core.config import Config, PlacementRule
from dibs_core.queues.routing import is_full_path, route
from dibs_core.records import NamespaceSpec, Problem, User
from dibs_core.words import counted, listing
from dibs_shim.queuefile.source import quoted, suggestion

_MOST = 10


def stray_warnings(jobs: Sequence[Job], config: Config) -> Iterator[str]:
    requests = Counter((job.queue, job.user, job.namespace) for job in jobs if job.queue)
    strays: dict[tuple[str, str], Counter[str]] = {}
    for (asked, user, namespace), count in requests.items():
        if found := _astray(config, asked, user, namespace):
            landed, cause = found
            strays.setdefault((asked, cause), Counter())[landed] += count
    if strays and config.rules and not any(map(_reads_queue, config.rules)):
        total = sum(landed.total() for landed in strays.values())
        yield f"the 'queue' of {counted(total, 'job')} is ignored, since no placement rule is 'provided'"
        return
    for (asked, cause), places in list(strays.items())[:_MOST]:
        who = f"{counted(places.total(), 'job')} with queue {quoted(asked)}"
        yield f"{who} will be in {listing(list(places), 2)}: {cause}{_hint(config, asked)}"
    if len(strays) > _MOST:
        yield f"{len(strays) - _MOST:,} more warnings about jobs' queues are left out"


def _astray(config: Config, asked: str, user: User, namespace: str) -> tuple[str, str] | None:
    """Where the job goes, and why that is in doubt."""
    passed: list[str] = []
    path = route(config, requested=asked, user=user, namespace=NamespaceSpec(namespace), passed=passed)
    rules = config.rules or (PlacementRule("provided"),)
    misses = [why for rule, why in zip(rules, passed, strict=False) if _reads_queue(rule)]
    if isinstance(path, Problem):
        return "no queue", (misses or passed)[0].removesuffix(".")
    if len(passed) < len(rules) and _reads_queue(rules[len(passed)]):
        misspelt = path not in config.queues and _hint(config, asked)
        return (path, "the file has no such queue, so it is created") if misspelt else None
    if asked.lower() in (path, path.rpartition(".")[2]):
        return None
    if misses:
        return path, misses[0].removesuffix(".")
    return path, "an earlier placement rule than 'provided' applies"


def _reads_queue(rule: PlacementRule) -> bool:
    return rule.name == "provided" or (rule.parent is not None and _reads_queue(rule.parent))


def _hint(config: Config, asked: str) -> str:
    """Of a leaf whose own name is like the one asked for. Whole paths are all alike."""
    if (asked.lower() if is_full_path(asked) else f"root.{asked.lower()}") in config.queues:
        return ""
    leaves = {queue.name: path for path, queue in config.queues.items() if not queue.parent}
    name = asked.rpartition(".")[2]
    return suggestion(leaves[name], [leaves[name]]) if name in leaves else suggestion(name, leaves)
