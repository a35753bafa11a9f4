"""Nodes that have refused a claim are not asked again until something happens to their devices."""

import pytest

from dibs.sandbox.gpus import H100, shared_slice
from dibs_core.placement import trial
from tests.integration.devices import claiming, device_claim
from tests.integration.manifests import gang, pod
from tests.shim.devices.test_shares import add_shared, pods, set_up, using


@pytest.fixture
def rig(rig, monkeypatch):
    """Each of three nodes has two GPUs with a share of 75%, and so room for a half by count."""
    monkeypatch.setattr(trial, "_MANY_CLOSED", 0)
    set_up(rig)
    for name in "abc":
        add_shared(rig, name, H100, H100)
    rig.create(*pods("most", 6, restartPolicy="Always"))
    rig.create(*pods("half", 1))
    assert closed(rig) == set("abc")
    return rig


def traits(rig, name):
    return rig.translator.pods[rig.pods()[name]["metadata"]["uid"]].traits


def closed(rig):
    return set(rig.translator.rules.closed_to(traits(rig, "half-0")))


def test_node_opens_when_a_share_is_given_back(rig):
    node = rig.placed["most-2"]
    assert "too few free devices" in rig.why("half-0").message
    rig.finish("most-2")
    assert rig.placed["half-0"] == node


def test_node_opens_when_it_gets_another_device(rig):
    piece = shared_slice("b", H100, H100, H100)
    rig.server.patch("ResourceSlice", piece["metadata"]["name"], piece)
    rig.settle()
    assert rig.placed["half-0"] == "b"


def test_gang_takes_the_nodes_that_have_opened(rig):
    rig.delete("Pod", "half-0")
    rig.create(*gang("pair", 3, **using("half")))
    on = {node: name for name, node in rig.placed.items()}
    rig.finish(on["a"])
    assert len(rig.placed) == 5
    rig.finish(on["c"])
    assert {node for name, node in rig.placed.items() if name.startswith("pair")} == {"a", "c"}


def test_smaller_share_is_not_kept_off_them(rig):
    rig.create(*pods("quarter", 1))
    assert "quarter-0" in rig.placed


def test_only_a_claim_of_its_own_is_local(rig):
    rig.create(device_claim("common"), pod("sharer", resourceClaims=claiming("common")))
    assert [rig.translator.rules.is_local(traits(rig, name)) for name in ("half-0", "sharer")] == [
        True,
        False,
    ]
