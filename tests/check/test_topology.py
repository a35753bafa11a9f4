"""What `dibs check` says of the annotations for topology."""

from tests.check.test_workloads import PLAIN, operators
from tests.integration.manifests import job, template

SLICES = {"dibs/slice-topology": "rack", "dibs/slice-size": "2"}


def test_a_topology_makes_a_gang_where_there_is_none(check):
    assert check(q=PLAIN, w=[job("j", 4, annotations=SLICES)]) == (0, ["q.yaml: ok", "w.yaml: ok"])
    assert check.notes[0].endswith("by its topology, in which the other pods follow the first")

    required = {"kueue.x-k8s.io/podset-required-topology": "rack"}
    assert check(q=PLAIN, w=[operators(template(annotations=required))[0]])[0] == 0
    assert "a gang of 3" in check.notes[0]


def test_a_slice_without_a_size_is_an_error(check):
    code, lines = check(q=PLAIN, w=[job("j", 4, annotations={"dibs/slice-topology": "rack"})])
    assert code == 1
    assert "dibs/slice-topology is invalid: it needs dibs/slice-size" in lines[1]
