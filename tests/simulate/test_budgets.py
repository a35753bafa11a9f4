from dibs.simulate.scenario import read_scenario
from dibs_shim.queuefile import parse
from tests.simulate.test_replay import DAY, HOUR, played

QUEUES = b"""
partitions:
  - queues:
      - name: root
        submitacl: "*"
        queues: [{name: a, budget: {period: month, hours: {cpu: 2}, exhausted: wait}}]
"""


def test_jobs_beyond_a_budget_start_in_the_months_that_follow(tmp_path):
    jobs = ", ".join(f"{{name: j{n}, queue: root.a, duration: 1h, resources: {{cpu: 1}}}}" for n in range(5))
    (tmp_path / "s.yaml").write_text(f"nodes: [{{resources: {{cpu: 1}}}}]\njobs: [{jobs}]")
    runs = played(read_scenario(tmp_path / "s.yaml"), parse(QUEUES, "queues.yaml").config)
    assert [run.start for run in runs.values()] == [0, HOUR, 31 * DAY, 31 * DAY + HOUR, 59 * DAY]
