"""Pools in a queue file."""

import pytest

from dibs_core.config import NodeSort, Pool
from tests.queuefile.files import in_configmap, read, refusal, tree

GPU = "nvidia.com/gpu"
H100 = "{name: H100, nodeselector: {model: h, mig: true, count: 8}}"
POOLS = f"pools: [{{name: a100, nodeselector: {{model: a}}}}, {H100}]"


def pooled(*queues, pools=POOLS):
    return tree(*queues or ["name: a"], partition=pools)


def test_labels_are_text_and_a_node_is_in_the_first_pool_that_matches():
    config = read(pooled()).config
    assert config.pools == (
        Pool("a100", {"model": "a"}),
        Pool("h100", {"model": "h", "mig": "true", "count": "8"}),
    )
    nodes = [{"model": "a", "more": "x"}, {"model": "h"}, {"model": "h", "mig": "true", "count": "8"}]
    assert list(map(config.pool_of, nodes)) == ["a100", "", "h100"]


def test_resource_in_a_pool_has_the_units_of_the_plain_one():
    text = pooled(f"name: a, resources: {{max: {{vcore@a100: 1.5, memory@H100: 1Gi, {GPU}@h100: 2}}}}")
    loaded = read(text)
    assert loaded.config.queues["root.a"].max == {"cpu@a100": 1500, "memory@h100": 2**30, f"{GPU}@h100": 2}
    assert loaded.warnings == ()
    assert read(in_configmap(text)).config == loaded.config


def test_pools_sort_policy_falls_back_on_the_partitions():
    pools = "pools: [{name: gpu, nodesortpolicy: {type: binpacking}}]"
    pools += ", nodesortpolicy: {resourceweights: {cpu: 3}}"
    assert read(pooled(pools=pools)).config.pools[0].sort == NodeSort(True, {"cpu": 3})


@pytest.mark.parametrize(
    "setting",
    [
        "resources: {max: {%s: 1}}",
        "resources: {guaranteed: {%s: 1}}",
        "limits: [{users: ['*'], maxresources: {%s: 1}}]",
        "parent: true, childtemplate: {resources: {max: {%s: 1}}}",
    ],
)
def test_unknown_pool_is_an_error_with_its_line(setting):
    text = pooled("name: a", "name: b, " + setting % f"{GPU}@h10")
    assert refusal(text) == "q.yaml:5: no pool is named 'h10'; did you mean 'h100'?"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tree("name: a, resources: {max: {cpu@gpu: 1}}"), "list it under the partition's 'pools'"),
        (pooled("name: a, resources: {max: {cpu@: 1}}"), "no pool is named ''"),
        (pooled("name: a, resources: {max: {cpu@h100: 1, cpu@H100: 2}}"), "named twice"),
        (
            pooled(
                f"name: a, resources: {{max: {{{GPU}: 3}}, guaranteed: {{{GPU}@a100: 2, {GPU}@h100: 2}}}}"
            ),
            f"{GPU} 4 > 3",
        ),
        (pooled("name: a, resources: {max: {cpu@a100: 1}, guaranteed: {cpu@a100: 2}}"), "cpu@a100 2 > 1"),
        (pooled(pools="pools: [{name: a}, {name: A}]"), "two pools are named 'a'"),
        (pooled(pools="pools: [{name: a@b}]"), "a pool's name"),
        (pooled(pools="pools: [{name: a, nodeSelector: {}}]"), "did you mean 'nodeselector'"),
        (pooled(pools="pools: [{name: a, nodesortpolicy: {type: full}}]"), "fair or binpacking"),
        (
            pooled(pools="pools: [{name: a, nodesortpolicy: {resourceweights: {cpu@a: 1}}}]"),
            "a weight names no pool",
        ),
        (pooled(pools=f"pools: [{', '.join(f'{{name: p{n}}}' for n in range(101))}]"), "limit of 100"),
    ],
)
def test_mistakes_are_refused_with_their_cause(text, cause):
    assert cause in refusal(text)


def test_pool_that_an_earlier_one_hides_gets_a_warning():
    (warning,) = read(pooled(pools="pools: [{name: rest}, {name: gpu, nodeselector: {a: b}}]")).warnings
    assert "pool gpu gets no node: rest comes first" in str(warning)
