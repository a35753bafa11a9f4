import pytest
import yaml

from dibs_shim import queuefile
from dibs_shim.queuefile.source import QueueFileError

FAIR = {"dibs.preemption.fairshare": "enabled"}
OWNER = {"name": "owner", "resources": {"guaranteed": {"cpu": 1}}}


def warnings(tmp_path, properties, *queues):
    root = {"name": "root", "submitacl": "*", "properties": properties, "queues": list(queues)}
    (tmp_path / "q.yaml").write_text(yaml.safe_dump({"partitions": [{"name": "default", "queues": [root]}]}))
    return " ".join(map(str, queuefile.load(tmp_path / "q.yaml").warnings))


@pytest.mark.parametrize("weight", ["0", "-1", "heavy", "nan", "1e9", "1000001", ""])
def test_a_bad_weight_is_refused(tmp_path, weight):
    with pytest.raises(QueueFileError, match=r"dibs\.weight must be a number from 0\.001 to 1000000"):
        warnings(tmp_path, {}, {"name": "a", "properties": {"dibs.weight": weight}})


@pytest.mark.parametrize(
    ("properties", "guest", "warned"),
    [(FAIR, {}, True), ({}, {}, False), (FAIR, {"dibs.weight": 0.5}, False), ({}, FAIR, True)],
)
def test_a_queue_that_would_have_no_share_is_warned_of(tmp_path, properties, guest, warned):
    found = warnings(tmp_path, properties, OWNER, {"name": "guest", "properties": guest})
    assert ("guest has no guarantee beside siblings" in found) is warned


def test_a_weight_on_root_is_warned_of(tmp_path):
    assert "root has no siblings" in warnings(tmp_path, {"dibs.weight": "2"}, OWNER)
