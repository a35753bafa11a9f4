import pytest

from tests.core.builders import config, gang_of, group


def racks_of(cluster, job):
    return "".join(sorted(cluster.nodes[node].labels["rack"] for node in job.nodes))


def test_gang_that_needs_the_same_mix_on_every_node_starts_under_binpacking(cluster):
    cluster.reconfigure(config(binpacking=True))
    cluster.add_nodes(30, cpu=10)
    assert cluster.submit(gang_of(group("large", 30, cpu=4), group("small", 60, cpu=3))).placed == 90


@pytest.mark.parametrize("policy", [{"topology": "rack"}, {"preferred_topology": ("rack",)}])
def test_tightest_rack_is_judged_by_the_workers_and_not_by_the_launcher(cluster, policy):
    cluster.add_nodes(1, {"rack": "a"}, cpu=64, gpu=4)
    cluster.add_nodes(2, {"rack": "b"}, cpu=16, gpu=4)
    job = cluster.submit(gang_of(group("workers", 4, cpu=2, gpu=1), group("launcher", 1, cpu=1), **policy))
    assert racks_of(cluster, job) == "aaaaa"


def test_gang_takes_the_zone_in_which_it_needs_the_fewest_racks(cluster):
    for rack, zone, count in [("a", "x", 3), ("b", "x", 1), ("c", "x", 1), ("d", "y", 3), ("e", "y", 3)]:
        cluster.add_nodes(count, {"rack": rack, "zone": zone}, cpu=1)
    job = cluster.submit(gang_of(group("workers", 5, cpu=1), preferred_topology=("rack", "zone")))
    assert racks_of(cluster, job) == "dddee"
