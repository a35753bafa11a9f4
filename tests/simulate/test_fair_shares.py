import json

from tests.simulate.test_command import queue_file, simulate, table


def test_evictions_for_a_fair_share_need_no_guarantee_and_are_counted_apart(tmp_path):
    job = {"duration": "1d", "resources": {"cpu": 1}}
    jobs = [{**job, "name": f"a{at}", "queue": "a"} for at in range(4)]
    jobs += [{**job, "name": f"b{at}", "queue": "b", "submit": 4} for at in range(4)]
    (tmp_path / "s.yaml").write_text(json.dumps({"nodes": [{"resources": {"cpu": 4}}], "jobs": jobs}))
    teams = [{"name": name, "properties": {"dibs.preemption.fairshare": "enabled"}} for name in "ab"]
    result = simulate(tmp_path / "s.yaml", "--queues", queue_file(tmp_path / "q.yaml", teams))
    assert table(result)[-1][:5] == ["root.a", "2", "0", "0", "2"]
