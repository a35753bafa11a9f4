"""Lists of pods, each with why it waits."""

from collections.abc import Iterable

from dibs.web.pace import Steps
from dibs.web.views.amounts import amounts
from dibs.web.views.records import PodView
from dibs.web.views.waits import Waits
from dibs_core.report.rows import PodRow, PodState


def waiting_first(rows: Iterable[PodRow]) -> list[PodRow]:
    return sorted(rows, key=lambda row: row.state is not PodState.WAITING)


def pod_views(rows: Iterable[PodRow], waits: Waits) -> Steps[list[PodView]]:
    found = []
    for row in rows:
        pod = row.pod
        found.append(
            PodView(
                pod.namespace,
                pod.name,
                pod.application,
                pod.group,
                row.state,
                row.node,
                amounts(pod.shape.size),
                pod.placeholder,
                waits.of_pod(pod.uid),
            )
        )
        yield from waits.pause()
    return found
