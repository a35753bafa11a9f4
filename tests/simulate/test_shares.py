"""A fraction of a device is a share of one."""

from random import Random

import pytest

from dibs.simulate.replay import ONE_QUEUE, Replay
from dibs.simulate.runs import Fate
from dibs.simulate.scenario import read_scenario
from dibs.simulate.workload import TraceError
from tests.core.builders import config, queue

GPU = "nvidia.com/gpu"


class Watched(Replay):
    """Checks after every decision that no device is overdrawn, and that no share has changed devices."""

    def __init__(self, workload, queues):
        self.bound = {}
        super().__init__(workload, queues)

    def decide(self, budget=200):
        self.hear()
        before = {holder: list(seats) for holder, seats in self.sharing._seats.items()}
        calls = super().decide(budget)
        assert all(min(left[GPU]) >= 0 for left in self.sharing.left.values())
        for holder, seats in self.sharing._seats.items():
            assert all(old == new for old, new in zip(before.get(holder, ()), seats, strict=False))
        return calls

    def bind(self, call):
        self.bound[self._attempts[call.pod.application].run.job.name] = call.node
        super().bind(call)


def played(tmp_path, jobs, nodes=f"{{resources: {{{GPU}: 2}}}}", queues=ONE_QUEUE):
    path = tmp_path / "scenario.yaml"
    path.write_text(f"nodes: [{nodes}]\njobs:\n" + "".join(f"- {{{job}}}\n" for job in jobs))
    replay = Watched(read_scenario(path), queues)
    replay.play()
    return replay


def job(gpus, duration="1h", **more):
    fields = {"duration": duration, "resources": f"{{{GPU}: {gpus}}}", **more}
    return ", ".join(f"{key}: {value}" for key, value in fields.items())


def starts(replay):
    return [run.start for run in replay.runs]


@pytest.mark.parametrize(
    ("share", "at_once"), [("0.46", 4), ("0.6", 2), ("0.1", 20), ("250m", 8), ("1/7", 14), ("0.5", 4)]
)
def test_shares_fill_each_device_and_none_spans_two(tmp_path, share, at_once):
    assert starts(played(tmp_path, [job(share, count=at_once + 1)])) == [0] * at_once + [3600]


def test_what_is_left_of_two_devices_is_not_a_whole_one(tmp_path):
    replay = played(tmp_path, [job(0.6, count=2), job(0.4, "2h", count=2), job(1, submit="90m")])
    assert starts(replay) == [0, 0, 0, 0, 7200]


def test_a_share_takes_a_device_that_is_shared_before_a_fuller_node(tmp_path):
    nodes = f"{{resources: {{{GPU}: 8}}, labels: {{big: yes}}}}, {{count: 20, resources: {{{GPU}: 1}}}}"
    jobs = [job(0.5, name="first", nodeSelector="{big: yes}"), job(0.4, name="second", submit=1)]
    assert played(tmp_path, jobs, nodes).bound == {"first": "node-1", "second": "node-1"}


def test_a_gang_of_shares_that_no_devices_could_hold_never_starts(tmp_path):
    (run,) = played(tmp_path, [job(0.6, pods=3)]).runs
    assert run.fate is Fate.NEVER_STARTED
    assert "2 fit now" in run.reason


@pytest.mark.parametrize("seed", range(3))
def test_shares_stay_on_their_devices_through_earmarks_and_preemption(tmp_path, seed):
    random = Random(seed)
    jobs = [
        job(
            random.choice([0.2, 0.3, 0.45, 0.7, 1, 2]),
            random.randint(100, 3000),
            submit=random.randint(0, 4000),
            pods=random.choice([1, 1, 2, 3]),
            queue=random.choice(["root.a", "root.b"]),
            **random.choice([{}, {"workersAfter": 20}, {"gang": "false"}]),
        )
        for _ in range(40)
    ]
    queues = config(queue("a", guaranteed={GPU: 4}), queue("b", guaranteed={GPU: 2}))
    replay = played(tmp_path, jobs, f"{{count: 2, resources: {{{GPU}: 4}}}}", queues)
    assert {run.fate for run in replay.runs} == {Fate.FINISHED}
    assert any(run.lost for run in replay.runs)
    assert len({free for left in replay.sharing.left.values() for free in left[GPU]}) == 1


@pytest.mark.parametrize(
    ("asked", "offered", "cause"),
    [(1.5, 2, r":3: a pod asks for whole devices or for a share of one, not 1.5"), (0.5, 0.5, ":1: a node")],
)
def test_other_fractions_are_refused(tmp_path, asked, offered, cause):
    with pytest.raises(TraceError, match=cause):
        played(tmp_path, [job(asked)], f"{{resources: {{{GPU}: {offered}}}}}")
