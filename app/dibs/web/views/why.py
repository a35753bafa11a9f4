"""The answer to "why does this wait?", for a pod, an application, or a workload such as a Job."""

from collections import Counter
from collections.abc import Iterable

from dibs.web.pace import Steps
from dibs.web.views.applications import described_alone
from dibs.web.views.pods import pod_views, waiting_first
from dibs.web.views.records import Why
from dibs.web.views.times import history_label
from dibs.web.views.waits import Waits
from dibs_core.records import Pod
from dibs_core.report.rows import PodRow
from dibs_core.report.views import Views
from dibs_core.words import shown_id
from dibs_shim.objects.owners import Bystander, owners
from dibs_shim.rules.templates import pod_template
from dibs_shim.rules.traits import traits_of

_MOST_PODS, _MOST_NOTES = 200, 3


class Unknown(Exception):
    """The message is one line for people."""


def why(
    views: Views, waits: Waits, bystanders: Iterable[Bystander], namespace: str, kind: str, name: str
) -> Steps[Why]:
    """`kind` is `pod`, `app`, or an owner's kind in lower case."""
    found: list[PodRow] = []
    elsewhere = None
    for pod in views.pods():
        if _belongs(pod, kind, name):
            if pod.namespace != namespace:
                elsewhere = pod.namespace
            elif row := views.pod(pod.uid):
                found.append(row)
        yield
    aside: dict[str, list[str]] = {}
    subject = f"{kind}/{name}"
    for other in bystanders:
        if other.name == name if kind == "pod" else subject in other.owners:
            if other.namespace != namespace:
                elsewhere = other.namespace
            else:
                aside.setdefault(other.why, []).append(other.name)
        yield
    notes = [_note(names, reason) for reason, names in aside.items()][:_MOST_NOTES]
    if not found:
        raise Unknown("; ".join(notes) or _absence(views, namespace, kind, name, elsewhere))
    states = Counter(row.state.value for row in found)
    yield
    found = waiting_first(found)
    pods = yield from pod_views(found[:_MOST_PODS], waits)
    app = views.find(namespace, pods[0].application) if pods[0].application else None
    application = (yield from described_alone(views, app, waits)) if app else None
    return Why(f"{kind} {namespace}/{name}", application, dict(states), pods, [] if kind == "pod" else notes)


def _belongs(pod: Pod, kind: str, name: str) -> bool:
    if kind == "pod":
        return pod.name == name
    if pod.application is None or pod.placeholder:
        return False
    if kind == "app":
        return pod.application.startswith(name) and name in (pod.application, shown_id(pod.application))
    return f"{kind}/{name}" in owners_of(pod)


def owners_of(pod: Pod) -> tuple[str, ...]:
    """Of a pod that has an application."""
    template, labels = pod_template(pod), traits_of(pod.traits).labels
    return owners(template.controller_kind, template.controller_name, labels)


def _note(names: list[str], reason: str) -> str:
    others = f", like {len(names) - 1:,} more," * (len(names) > 1)
    return f"pod {names[0]}{others} {reason}"


def _absence(views: Views, namespace: str, kind: str, name: str, elsewhere: str | None) -> str:
    app = views.find(namespace, name)
    if app and app.outcome:
        hint = f"application {app.run} has ended ({app.outcome}). {app.cause}".strip()
    elif app:
        hint = f"did you mean app/{name}?"
    elif elsewhere:
        hint = f"there is one in namespace {elsewhere}"
    elif kind == "pod":
        hint = "it does not exist"
    elif kind == "app":
        hint = f"`dibs apps` lists the applications. {history_label(views.history_begins())}"
    else:
        hint = f"it does not exist or has no pod; see `kubectl describe {kind} {name}`. "
        hint += history_label(views.history_begins())
    return (
        f"no {'pod' if kind == 'pod' else f'pod of {kind}'} {name} is known in namespace {namespace}: {hint}"
    )
