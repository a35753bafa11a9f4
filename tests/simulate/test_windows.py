import pytest

from dibs.simulate import replay
from dibs.simulate.runs import Fate
from dibs.simulate.scenario import read_scenario
from dibs.simulate.workload import TraceError
from tests.simulate.test_replay import DAY, HOUR, played


def scenario(tmp_path, windows, *jobs):
    nodes = ", ".join(f"{{resources: {{cpu: 1}}, maintenance: {window}}}" for window in windows)
    listed = ", ".join(f"{{resources: {{cpu: 1}}, {job}}}" for job in jobs)
    (tmp_path / "s.yaml").write_text(f"nodes: [{nodes}]\njobs: [{listed}]")
    return read_scenario(tmp_path / "s.yaml")


@pytest.mark.parametrize("window", ["2h/6h", "7200/21600", "120 min / 6 hours"])
def test_short_work_runs_before_a_window_and_long_work_after_it(tmp_path, window):
    jobs = "name: long, duration: 1h, deadline: 3h", "name: short, duration: 1h, deadline: 1h, submit: 60"
    runs = played(scenario(tmp_path, [window], *jobs))
    assert (runs["short"].start, runs["long"].start, runs["long"].broken) == (60, 6 * HOUR, 0)


def test_job_that_waits_only_for_windows_starts_however_long_they_are(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_PATIENCE", 1)
    jobs = (f"name: of-{pods}, duration: 1h, pods: {pods}" for pods in (1, 2, 3))
    runs = played(scenario(tmp_path, ["0/3d", "0/1d"], *jobs))
    assert (runs["of-1"].start, runs["of-2"].start) == (DAY, 3 * DAY)
    assert runs["of-3"].fate is Fate.NEVER_STARTED and "maintenance" not in runs["of-3"].reason


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ("2h", "must be START/END"),
        ("2h/", "must be START/END"),
        ("6h/2h", "must end after it starts"),
        ("2030-01-31T22:00:00Z/2030-02-01T02:00:00Z", "must be a time such as"),
        ("[2h, 6h]", "must be a single value"),
    ],
)
def test_bad_window_is_refused_with_its_line(tmp_path, window, cause):
    with pytest.raises(TraceError, match=f"s.yaml:1.*'maintenance' {cause}"):
        scenario(tmp_path, [window], "duration: 1")
