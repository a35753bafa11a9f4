import pytest
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily

from dibs.web import metrics


@pytest.mark.parametrize(("samples", "parts"), [(0, 1), (500, 1), (1201, 3)])
def test_a_family_reads_the_same_in_parts_as_whole(samples, parts):
    family = CounterMetricFamily("dibs_things", "Two\nlines.", labels=["queue"])
    for number in range(samples):
        family.add_metric([f"root.\n{number}"], number)
    texts = list(metrics._texts(family))
    assert (len(texts), b"".join(texts)) == (parts, generate_latest(metrics._Family(family)))
