"""YuniKorn's Usage: what each user and each limited group has running, queue by queue."""

from dataclasses import dataclass, field

from dibs.web.pace import Steps
from dibs.web.rest.encoding import Object, filled, resources
from dibs.web.views.amounts import amounts
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.tree import Queue
from dibs_core.report.rows import UsageRow
from dibs_core.report.views import Views
from dibs_core.resources import NOTHING, Tally


@dataclass(slots=True)
class Usage:
    used: Tally = field(default_factory=Tally)
    applications: list[UsageRow] = field(default_factory=list)
    children: dict[Queue, "Usage"] = field(default_factory=dict)


def usages(views: Views, kind: str) -> Steps[dict[str, Usage]]:
    """By the name of the `user` or `group`, the usage of the root."""
    found: dict[str, Usage] = {}
    for app in views.usage():
        if name := app.user if kind == "user" else app.group:
            used = sum((shape.size for shape in app.used), NOTHING)
            usage = found.setdefault(name, Usage())
            for queue in reversed(app.queue.lineage):
                usage = usage.children.setdefault(queue, Usage()) if queue.parent else usage
                usage.used.add(used)
                usage.applications.append(app)
        yield
    return found


def holder(views: Views, kind: str, name: str, usage: Usage) -> Object:
    queues = _tree(views.tree.root, f"{kind} {name}", usage)
    if kind == "group":
        return {
            "groupName": name,
            "applications": [app.run.key[1] for app in usage.applications],
            "queues": queues,
        }
    groups = {app.run.key[1]: app.group for app in usage.applications if app.group}
    return {"userName": name} | filled(groups=groups, queues=queues)


def _tree(queue: Queue, holder: str, usage: Usage) -> Object:
    limit = queue.limits[holder].limit if holder in queue.limits else {}
    return {"queuePath": queue.path} | filled(
        resourceUsage=resources(usage.used),
        runningApplications=[app.run.key[1] for app in usage.applications],
        maxResources=resources(amounts(limit, zeros=True)),
        maxApplications=limit.get(APPLICATIONS),
        children=[_tree(child, holder, below) for child, below in usage.children.items()],
    )
