"""Guessing how long an application will run, and which runs to learn that from."""

from dibs_core.history.runs import Guess, RunKeys, Runs, likeness
from dibs_core.model.application import Application, Task
from dibs_core.queues.tree import Queue
from dibs_core.records import Fate, Pod

_CUT_SHORT = (Fate.PREEMPTED, Fate.EVICTED)


def like(queue: str, pod: Pod, members: int = 1) -> RunKeys:
    return likeness(queue, pod.user.name, pod.series, pod.shape.size, members)


def likeness_of(app: Application) -> RunKeys:
    return like(app.queue.path, app.routing_pod, app.gang.spec.size if app.gang else 1) if app.queue else ()


class Predictor:
    def __init__(self, runs: Runs) -> None:
        self.runs = runs
        self.revised: dict[tuple[Queue, str], bool] = {}
        """The leaves and users whose guesses have changed, and whether any work may now end sooner."""

    def guess(self, app: Application) -> Guess:
        return self.runs.guess(app.likeness)

    def application_ended(self, app: Application, now: float) -> None:
        fates = app.journal.fates if app.journal else {}
        cut_short = app.cut_short or any(
            fate in fates or (app.ending and app.ending.fate is fate) for fate in _CUT_SHORT
        )
        if app.started_at is not None and not (cut_short or _goes_by_pods(app)):
            self._learn(app, now - app.started_at)

    def pod_ended(self, app: Application, task: Task, seconds: float) -> None:
        """Each pod of a Job is a run: how long the whole Job takes says nothing of when room is freed."""
        pod = task.pod
        if pod.independent and pod.outcome and pod.leaves_by is None and task.removed_at is None:
            if pod.completed and app.tasks and pod.controller not in app.worked_through:
                app.worked_through |= {pod.controller}
            if _goes_by_pods(app) and pod.controller == app.routing_pod.controller:
                self._learn(app, seconds)

    def _learn(self, app: Application, seconds: float) -> None:
        if app.queue:
            key = app.queue, app.routing_pod.user.name
            self.revised[key] = self.runs.learn(app.likeness, seconds) or self.revised.get(key, False)


def _goes_by_pods(app: Application) -> bool:
    """An application that has ended has no gang, but its journal remembers one."""
    return app.routing_pod.independent and not (app.gang or (app.journal and app.journal.groups))
