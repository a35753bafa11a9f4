import gzip
import re
from pathlib import Path

import pytest

from dibs.simulate import swf
from dibs.simulate.scenario import read_scenario
from dibs.simulate.swf import read_swf
from dibs.simulate.workload import TraceError
from dibs_core.records import User

SAMPLE = Path(__file__).with_name("sample.swf")
TEXT = SAMPLE.read_text()
NODES = "nodes: [{resources: {cpu: 4}}]\n"


@pytest.fixture
def saved(tmp_path):
    def save(content, name="t.swf"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def row(submit=0, run=10, processors=1, status=1):
    return f"9 {submit} -1 {run} {processors} -1 -1 {processors} 60 -1 {status} 1 1 -1 -1 -1 -1 -1\n"


def with_separator(separator):
    return re.sub(r"(?m)^\d.*", lambda line: separator.join(line[0].split()), TEXT)


def test_a_row_is_a_gang_of_its_user():
    workload = read_swf(SAMPLE)
    job, unknown = workload.jobs[3:]
    assert [node.allocatable["cpu"] for node in workload.nodes] == [1000] * 4
    assert (job.name, job.submit, job.duration, job.deadline, job.run_time) == ("4", 30, 400, 300, 300)
    assert (job.user, job.namespace, job.queue) == (User("user4", ("group2",)), "group2", "queue2")
    assert (unknown.pods, unknown.deadline, unknown.user, unknown.queue) == (2, None, User("nobody"), "")


SPELLINGS = {
    "gzip": gzip.compress(TEXT.encode()),
    "windows": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "latin-1 comment": b"; G\xf6teborg\n" + TEXT.encode(),
    "blank rows": TEXT.replace("\n", "\n \n,,,\n").rstrip(),
    "tabs": with_separator("\t"),
    "commas": with_separator(","),
    "commas and blanks": with_separator(", "),
    "semicolons": with_separator(";"),
    "out of order": "\n".join(reversed(TEXT.splitlines())),
    "nodes only": TEXT.replace("; MaxProcs: 4", ";maxnodes:4"),
    "decimals": TEXT.replace(" 1000 ", " 1000.00 "),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_trace_reads_the_same_however_it_was_saved(saved, name):
    assert read_swf(saved(SPELLINGS[name])) == read_swf(SAMPLE)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (row(submit=-1), "no submit time"),
        (row(run=-1), "no run time"),
        (row(run=0), "no run time"),
        (row(run="nan"), "a field that is not a number"),
        (row(run="1,5"), "a field that is not a number"),
        (row(run="1e300"), "a time beyond the limit of 10,000,000,000 s"),
        (row(processors=-1), "no whole number of processors"),
        (row(processors=5), "more processors than the machine has"),
        (row(status=2), "only a part of a job (status 2, 3 or 4)"),
        ("9 0 -1 10\n", "fewer than 18 fields"),
    ],
)
def test_unusable_rows_are_counted_by_cause(saved, line, cause):
    workload = read_swf(saved(TEXT + line * 2))
    assert len(workload.jobs) == 5
    assert workload.notes == [f"2 unusable rows with {cause} (first on line 10)"]


REFUSED = {
    "it has no rows": "",
    "1 unusable row with fewer than 18 fields": "nodes:\n",
    "add a line such as '; MaxProcs: 128'": row(),
    "MaxProcs is 999,999,999, and the limit is 200,000": "; MaxProcs: 999999999\n" + row(),
    "t.swf:1: this is not UTF-8 text": TEXT.encode("utf-16"),
    "damaged or cut off": gzip.compress(TEXT.encode())[:-20],
    "t.swf:1: longer than the limit of 10,000 characters": gzip.compress(b"1" * 10**6),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_trace_that_cannot_be_used_says_why(saved, cause):
    with pytest.raises(TraceError, match=re.escape(cause)):
        read_swf(saved(REFUSED[cause]))


def test_reading_stops_at_the_limit_of_rows(monkeypatch):
    monkeypatch.setattr(swf, "MOST_JOBS", 4)
    with pytest.raises(TraceError, match=r"sample.swf:9: more rows than the limit of 4"):
        read_swf(SAMPLE)


@pytest.mark.parametrize(
    "time", ["5400", "5400s", "90m", "90 min", "1h30m", "1H 30M", "1.5 hours", "'5400.0'"]
)
def test_a_time_can_be_spelt_in_many_ways(saved, time):
    path = saved(f"{NODES}jobs: [{{duration: {time}, resources: {{cpu: 1}}}}]", "s.yaml")
    assert read_scenario(path).jobs[0].duration == 5400


def test_a_series_of_jobs_is_merged_with_the_others_by_time(saved):
    jobs = """jobs:
      - {name: a, count: 2, every: 1m, duration: 1, resources: {cpu: 500m}, namespace: ml}
      - {submit: 30, duration: 1, resources: {vcore: 1}, user: ada, groups: [x, y]}"""
    first, between, second = read_scenario(saved(NODES + jobs, "s.yaml")).jobs
    assert [(j.name, j.submit) for j in (first, between, second)] == [("a-1", 0), ("job-2", 30), ("a-2", 60)]
    assert (first.size, first.user.name) == ({"cpu": 500, "pods": 1}, "system:serviceaccount:ml:default")
    assert (between.size["cpu"], between.user) == (1000, User("ada", ("x", "y")))


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("dedline: 1h", "5: unknown key 'dedline' in a job; did you mean 'deadline'?"),
        ("deadline: soon", "5: 'deadline' must be a time such as 90s, 5m, 1h30m or 2d, not 'soon'"),
        ("deadline: 1:30", "5: 'deadline' must be a time such as"),
        ("deadline: 0", "5: 'deadline' must be more than zero"),
        ("submit: -5", "5: 'submit' must be a time such as"),
        ("submit: 9999999d", "5: 'submit' is beyond the limit"),
        ("pods: 2.5", "5: 'pods' must be a whole number, not '2.5'"),
        ("pods: 0", "5: 'pods' must be at least 1"),
        ("pods: 50001", "5: more pods than the limit of 50,000 in a gang"),
        ("count: 1000001", "5: more jobs than the limit of 1,000,000"),
        ("name: [a]", "5: 'name' must be a single value"),
        ("groups: ml", "5: 'groups' needs 'user'"),
        ("nodeselector: {a: b}", "5: unknown key 'nodeselector' in a job; did you mean 'nodeSelector'?"),
        ("nodeSelector: a=b", "5: 'nodeSelector' must be a mapping"),
        ("nodeSelector: {a=b}", "5: write 'a=b' as 'a: b'"),
        ("nodeSelector: {a: [b, c]}", "5: 'a' must be a single value"),
        ("tolerations: {key: a}", "5: 'tolerations' must be a list"),
        ("tolerations: [a]", "5: a toleration must be a mapping"),
        ("tolerations: [{key: a, operater: Exists}]", "5: unknown key 'operater' in a toleration"),
        ("tolerations: [{key: a, operator: exists}]", "5: 'operator' must be one of Equal, Exists,"),
        ("tolerations: [{key: a, effect: Never}]", "5: 'effect' must be one of NoSchedule,"),
        ("tolerations: [{key: a, operator: Exists, value: b}]", "5: a toleration with the operator Exists"),
        ("tolerations: [{value: b}]", "5: a toleration needs 'key'"),
        ("tolerations: [{key: a, operator: Gt, value: b}]", "5: the operator Gt needs an integer"),
        ("duration: 2h", "5: duplicate key 'duration'"),
    ],
)
def test_a_mistake_in_a_job_names_its_line(saved, line, error):
    path = saved(f"{NODES}jobs:\n- duration: 1h\n  resources: {{cpu: 1}}\n  {line}\n", "s.yaml")
    with pytest.raises(TraceError, match=re.escape(f"s.yaml:{error}")):
        read_scenario(path)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "1: the file is empty"),
        (NODES, "1: a scenario needs 'jobs'"),
        (NODES + "jobs: []", "2: a scenario needs at least one job"),
        (NODES + "jobs: [{resources: {cpu: 1}}]", "2: a job needs 'duration'"),
        (NODES + "jobs: [{duration: 1, resources: {memory: 1GB}}]", "2: memory: '1GB' has the unknown unit"),
        ("jobs: []\nnodes: 4", "2: 'nodes' must be a list"),
        ("jobs: []\nnodes: [{count: 200001, resources: {}}]", "2: more nodes than the limit of 200,000"),
        ("jobs: []\nnodes: [{resources: {}, taints: [gpu]}]", "2: a taint reads key=value:NoSchedule"),
        ("jobs: []\nnodes: [{resources: {}, taints: ['gpu:No']}]", "2: 'effect' must be one of"),
        ("jobs: []\nnodes: [{resources: {}, taints: [{key: gpu}]}]", "2: a taint needs 'effect'"),
        ("partitions: []", "1: this is a queue file, not a scenario"),
    ],
)
def test_a_mistake_in_a_scenario_names_its_line(saved, text, error):
    with pytest.raises(TraceError, match=re.escape(f"s.yaml:{error}")):
        read_scenario(saved(text, "s.yaml"))
