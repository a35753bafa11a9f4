from fractions import Fraction

import pytest

from dibs_core.config import Pool
from dibs_core.equivalents import GPU, Equivalents
from dibs_core.records import Reason
from dibs_core.resources import Resources, number, part, quantity
from tests.core.builders import config, gang, pods, queue

SMALL, LARGE = "nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"


def halves(name):
    return Equivalents.of({name: Resources({GPU: part(1, 2)})})


@pytest.mark.parametrize(
    ("amount", "text", "figure"),
    [(part(1, 4), "0.25", 0.25), (part(22, 7), "3.143", 22 / 7), (Fraction(14, 7), "2", 2)],
)
def test_parts_as_they_leave_the_program(amount, text, figure):
    assert quantity(GPU, amount) == quantity(GPU, figure) == text
    assert (number(amount), type(number(amount))) == (figure, type(figure))


def test_parts_behave_as_whole_amounts_do():
    third = part(1, 3)
    whole = [third * 3, 3 * third, third + 2 * third, 1 - third - third - third + 1, -third * -3]
    assert [(each, type(each)) for each in whole] == [(1, int)] * 5
    assert (third - 1, 2 + third, 1.5 * third, 1 // third) == (Fraction(-2, 3), Fraction(7, 3), 0.5, 3)
    assert f"{third / 2:.0%} {1 / third:.1f} {third:.2f}" == "17% 3.0 0.33"


def test_a_queue_without_gpus_gets_no_slices(cluster):
    cluster.reconfigure(config(queue("a", max={GPU: 0})))
    cluster.add_nodes(1, cpu=8, **{SMALL: 7})
    job = cluster.submit(pods(1, **{SMALL: 1}).having(queue="a"))
    assert job.wait.reason is Reason.QUOTA_EXCEEDED
    assert f"{GPU} 0.143" in job.wait.message


def test_seven_slices_are_one_gpu_exactly(cluster):
    cluster.reconfigure(config(queue("a", max={GPU: 1})))
    cluster.add_nodes(1, cpu=8, **{SMALL: 14, LARGE: 2})
    large = cluster.submit(gang(2, **{LARGE: 1}).having(queue="a"))
    small = cluster.submit(pods(8, **{SMALL: 1}).having(queue="a"))
    assert (large.placed, small.placed, cluster.usage()[GPU]) == (2, 1, 1)

    cluster.finish(large)
    cluster.restart()
    assert (small.placed, cluster.usage()[GPU]) == (7, 1)

    cluster.finish(small)
    assert not cluster.usage().get(GPU)


def test_slices_count_in_their_pool(cluster):
    pools = (Pool("old", {"model": "old"}), Pool("new", {"model": "new"}))
    cluster.reconfigure(config(queue("a", max={f"{GPU}@old": 0, f"{GPU}@new": 1}), pools=pools))
    for pool in pools:
        cluster.add_nodes(1, pool.selector, cpu=8, **{LARGE: 4})
    job = cluster.submit(pods(3, **{LARGE: 1}).having(queue="a"))
    assert [cluster.nodes[name].labels["model"] for name in job.nodes] == ["new", "new"]


@pytest.mark.parametrize("name", [SMALL, "amd.com/gpu"])
def test_the_queue_file_overrides_and_adds_also_for_what_runs(cluster, name):
    cluster.reconfigure(config(queue("a", max={GPU: 1}), equivalents=halves(name)))
    cluster.add_nodes(1, cpu=8, **{name: 7})
    job = cluster.submit(pods(4, **{name: 1}).having(queue="a"))
    assert (job.placed, cluster.usage()[GPU]) == (2, 1)

    cluster.reconfigure(config(queue("a", max={GPU: 1}), equivalents=Equivalents.of({name: Resources()})))
    assert (job.placed, cluster.usage().get(GPU, 0)) == (4, 0)


def test_a_guarantee_of_gpus_takes_slices_back(cluster):
    cluster.reconfigure(config(queue("a", guaranteed={GPU: 1}), queue("b")))
    cluster.add_nodes(1, cpu=8, **{SMALL: 14})
    borrower = cluster.submit(pods(14, **{SMALL: 1}).having(queue="b"))
    owner = cluster.submit(pods(9, **{SMALL: 1}).having(queue="a"))
    for _ in range(4):
        cluster.advance(60)
    assert (owner.placed, borrower.placed) == (7, 7)
