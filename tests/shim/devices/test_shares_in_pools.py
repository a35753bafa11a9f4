"""Shares of GPUs with pools, quotas and preemption. 20Gi is half an A100 and a quarter of an H100."""

from collections import Counter

import pytest
import yaml

from dibs.sandbox.gpus import A100, H100
from tests.integration.devices import GPU, GPUS
from tests.integration.manifests import gang, pod, queue, queue_file
from tests.shim.devices.test_shares import add_shared, pods, set_up, using


def configure(rig, *queues, pools=("a100", "h100"), **properties):
    file = yaml.safe_load(queue_file(*queues))
    partition = file["partitions"][0]
    partition["pools"] = [{"name": name, "nodeselector": {"model": name}} for name in pools]
    partition["queues"][0]["properties"] = properties
    rig.restart(yaml.safe_dump(file))


@pytest.fixture
def rig(rig):
    set_up(rig)
    add_shared(rig, "a", A100, labels={"model": "a100"})
    add_shared(rig, "h", H100, labels={"model": "h100"})
    return rig


def owners(count, **fields):
    return [pod(f"owner-{n}", queue="owner", **using("quarter"), **fields) for n in range(count)]


def let_victims_leave(rig):
    victims = []
    for _ in range(3):
        rig.wait(35)
        victims += rig.leaving
        rig.delete("Pod", *rig.leaving)
    return victims


@pytest.mark.parametrize("name", [GPU, GPUS])
@pytest.mark.parametrize(("a100", "h100", "nodes"), [("0.5", "0.5", "ahh"), ("0", "0.25", "h")])
def test_a_pools_quota_counts_a_share_by_that_pools_devices(rig, name, a100, h100, nodes):
    configure(rig, queue("default", max={f"{name}@a100": a100, f"{name}@h100": h100}))
    rig.create(*pods("quarter", 4))
    rig.restart()
    rig.settle()
    assert "".join(sorted(rig.placed.values())) == nodes
    assert rig.why("quarter-3").reason == "QuotaExceeded"
    assert rig.used(resource=f"{name}@h100") == float(h100)


def test_a_gang_of_shares_fills_a_pools_quota(rig):
    configure(rig, queue("default", max={f"{GPU}@a100": "0", f"{GPU}@h100": "0.75"}))
    rig.create(*gang("g", 3, **using("quarter")))
    assert list(rig.placed.values()) == ["h"] * 3


def test_a_guarantee_in_a_pool_takes_back_all_its_shares_and_no_more(rig):
    configure(rig, queue("default"), queue("owner", guaranteed={f"{GPU}@h100": "0.5"}))
    rig.create(*pods("quarter", 6))
    rig.create(*owners(3))
    assert len(let_victims_leave(rig)) == 2
    assert [node for name, node in rig.placed.items() if name.startswith("owner")] == ["h", "h"]


@pytest.mark.parametrize("pools", [(), ("a100", "h100")])
def test_two_queues_get_fair_shares_of_one_gpu(rig, pools):
    configure(rig, queue("default"), queue("owner"), pools=pools, **{"dibs.preemption.fairshare": "enabled"})
    rig.create(*pods("quarter", 4, nodeSelector={"model": "h100"}))
    rig.create(*owners(4, nodeSelector={"model": "h100"}))
    let_victims_leave(rig)
    assert Counter(name.partition("-")[0] for name in rig.placed) == {"quarter": 2, "owner": 2}


def test_a_smaller_device_that_joins_a_pool_does_not_slip_under_its_quota(rig):
    rig.create(*pods("most", 1), *pods("quarter", 1, nodeSelector={"model": "h100"}))
    configure(rig, queue("default"), queue("owner", max={f"{GPU}@a100": "0", f"{GPU}@h100": "0.25"}))
    rig.create(*owners(1))
    add_shared(rig, "small", A100, labels={"model": "h100"})
    assert rig.why("owner-0").reason == "QuotaExceeded"
