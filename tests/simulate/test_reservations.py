import pytest

from dibs.simulate.figures import Figures
from dibs.simulate.replay import Replay
from dibs.simulate.scenario import read_scenario
from dibs.simulate.tables import tables
from dibs.simulate.workload import TraceError
from tests.core.builders import config, queue


def scenario(tmp_path, node):
    (tmp_path / "s.yaml").write_text(
        f"nodes: [{{resources: {{cpu: 1}}, {node}}}]\njobs:\n"
        "- {name: other, queue: root.web, resources: {cpu: 1}, duration: 3d}\n"
        "- {name: own, queue: root.ml, resources: {cpu: 1}, duration: 1h, submit: 1h}"
    )
    return read_scenario(tmp_path / "s.yaml")


def test_job_starts_with_its_reservation_and_the_other_starts_again_after_it(tmp_path):
    workload = scenario(tmp_path, "reservation: 2h/6h ml")
    other, own = Replay(workload, config(queue("ml"), queue("web"))).play()
    losses = tables([Figures(workload, [other, own], {"cpu": 1000})])[-1]
    figures = dict(zip(losses.columns, losses.lines[0].cells, strict=True))
    assert (figures["Times for reservation"], figures["Times for guarantee"]) == ("1", "0")
    assert (own.start, other.start, len(other.lost)) == (2 * 3600, 6 * 3600, 1)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("reservation: 2h/6h", "must be START/END QUEUE"),
        ("reservation: 2h / 6h", "must be START/END"),
        ("reservation: 2h/6h ml, maintenance: 5h/7h", "overlaps another window"),
    ],
)
def test_bad_reservation_is_refused_with_its_line(tmp_path, node, cause):
    with pytest.raises(TraceError, match=f"s.yaml:1.*{cause}"):
        scenario(tmp_path, node)
