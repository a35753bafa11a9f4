import pytest

from dibs_core.budgets import Budget, Exhausted, Period
from dibs_shim.queuefile import QueueFileError, parse

FILE = """
partitions:
  - pools: [{name: h100}]
    usagelabels: %s
    queues:
      - name: root
        submitacl: "*"
        budget: {period: week, hours: {cpu: 100}}
        queues:
          - name: vision
            budget: %s
"""


def read(budget="null", labels="[]"):
    return parse((FILE % (labels, budget)).encode(), "queues.yaml")


def test_hours_are_in_the_units_of_a_bill():
    hours = "{nvidia.com/gpu@H100: 5000, vcore: '0.5', memory: 2}"
    loaded = read(f"{{period: Month, hours: {hours}, exhausted: wait}}", "[example.com/Centre]")
    seconds = {"nvidia.com/gpu@h100": 5000 * 3600, "cpu": 500 * 3600, "memory": 2**31 * 3600}
    assert loaded.config.budgets["root.vision"] == Budget(Period.MONTH, seconds, Exhausted.WAIT)
    assert loaded.config.budgets["root"].exhausted is Exhausted.BORROW
    assert (loaded.config.usage_labels, list(loaded.warnings)) == (("example.com/Centre",), [])


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (["{period: year, hours: {cpu: 1}}"], "period must be one of week, month, quarter"),
        (["{hours: {cpu: 1}}"], "a budget needs 'period'"),
        (["{period: week, hours: {}}"], "needs the hours of a resource"),
        (["{period: week, hours: {cpu: -1}}"], "must not be negative"),
        (["{period: week, hours: {memory: 5Gi}}"], "must be a number, not '5Gi'"),
        (["{period: week, hours: {pods: 1}}"], "not counted"),
        (["{period: week, hours: {cpu@a100: 1}}"], "no pool is named 'a100'"),
        (["{period: week, hours: {cpu: 1}, exhausted: stop}"], "exhausted must be one of borrow, wait"),
        (["{period: week, hour: {cpu: 1}}"], "unknown key 'hour' in a budget"),
        (["null", "[a, b, c, d]"], "limit of 3"),
        (["null", "[a, a]"], "named twice"),
        (["null", "['cost centre']"], "not the key of a label"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(parts, cause):
    with pytest.raises(QueueFileError, match=cause):
        read(*parts)


@pytest.mark.parametrize(
    ("hours", "doubt"),
    [("cpu: 101", "more than the budget of root"), ("cpu: 0", "always spent"), ("gpu: 1", "nvidia.com/gpu")],
)
def test_a_doubtful_budget_gets_a_warning(hours, doubt):
    (warning,) = read(f"{{period: week, hours: {{{hours}}}}}").warnings
    assert doubt in str(warning)
