"""The seeded machine, with an operator who holds, boosts and releases."""

from dibs_core.controls import Action
from dibs_core.records import Reason
from tests.core.machines.base import LEAVES, MODES, Machine


class ControlsMachine(Machine):
    def __init__(self, seed):
        # A boost breaks promises by design, so the punctual mode is left out.
        super().__init__(seed + (seed % len(MODES) == 0))
        self.frozen = set()
        """The held jobs of which nothing had started when the core had heard of the hold."""

    def actions(self):
        return super().actions() | {self.operate: 4}

    def operate(self):
        cluster, random = self.cluster, self.random
        target = random.choice([*self.live_jobs(), random.choice([*LEAVES, "root.org"])])
        choices = [Action.HOLD, None, None if isinstance(target, str) else Action.BOOST]
        cluster.control(target, random.choice(choices))
        self.frozen = set()
        if random.random() < 0.5:
            cluster.settle()
            self.frozen = set(filter(self.is_held_back, self.live_jobs()))
            for job in self.frozen:
                assert job.wait.reason is Reason.HELD, f"{job.name} is not said to be held"

    def is_held_back(self, job):
        controls, path = self.cluster.controls, f"{job.pods[0].queue}."
        own = controls.get(("team", job.name))
        held = (own and own.action is Action.HOLD) or any(path.startswith(f"{name}.") for _, name in controls)
        app = self.cluster.scheduler.views.application(("team", job.name))
        return held and not app.running and not job.placed

    def bind_elsewhere(self):
        self.frozen = set()
        super().bind_elsewhere()

    def check(self):
        super().check()
        assert not [job.name for job in self.frozen if job.placed], "held work has started"

    def drain(self):
        self.frozen = set()
        self.cluster.controls.clear()
        self.cluster.control("root", None)
        super().drain()
