import pytest

from dibs_shim.objects.cluster import read_node
from dibs_shim.objects.maintenance import read_reservations, reservation_annotations
from dibs_shim.objects.models.cluster import NodeObject

FIRST, SECOND = "2030-01-01T00:00:00Z/2030-01-02T00:00:00Z", "2030-01-02T01:00:00+01:00/2030-01-03T00:00:00Z"


def node(**annotations):
    given = {f"dibs/{key.replace('_', '-')}": value for key, value in annotations.items()}
    return read_node(NodeObject.from_data({"metadata": {"name": "n", "annotations": given}}))


def test_reservations_are_read_in_order_and_written_back():
    found = node(reservation=f" {SECOND} ML.a,{FIRST}  root.b ", reserved_nodes="2, 3").reservations
    assert [(each.queue, each.nodes) for each in found] == [("root.b", 3), ("root.ml.a", 2)]
    assert read_reservations(reservation_annotations(found)) == found
    assert node(reservation=f"{FIRST} a", reserved_nodes="2, 3").reservations[0].nodes == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FIRST, "must be START/END QUEUE"),
        (f"{FIRST} a b", "must be START/END QUEUE"),
        (f"{FIRST} root..a", "must be START/END QUEUE"),
        ("monday/friday a", "dibs/reservation needs RFC 3339 times"),
        (f"{FIRST} a, {FIRST} b", "overlapping times, for root.a and root.b"),
    ],
)
def test_bad_annotation_is_ignored_with_its_cause(text, cause):
    spec = node(reservation=text)
    assert spec.reservations == () and cause in spec.reservation_mistake


def test_clash_with_maintenance_is_named():
    assert "overlaps maintenance" in node(reservation=f"{FIRST} a", maintenance=FIRST).reservation_mistake
    assert not node(reservation=f"{FIRST} a", maintenance=SECOND).reservation_mistake
