import pytest

from dibs_core.durations import parse_duration, span
from dibs_core.queues.policy import PROPERTIES, Policy

DAY = 86_400
TIMED = [
    "preemption.delay",
    "dibs.preemption.minruntime",
    "dibs.order.patience",
    "dibs.share.halflife",
    "dibs.runtime.max",
    "dibs.gang.repair.timeout",
]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0s", 0),
        ("100ms", 0.1),
        ("5µs", 5e-6),
        (".5m", 30),
        ("1m30s", 90),
        (" 1h 30m ", 5400),
        ("90 min", 5400),
        ("1.5 hours", 5400),
        ("1d12h", 1.5 * DAY),
        ("2w", 14 * DAY),
    ],
)
def test_a_duration_is_the_sum_of_its_parts(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "30", "s", "-5s", "1h30", "1 5m", "1:30", "1M", "1y", "1ss", "1e3s"])
def test_anything_else_is_no_duration(text):
    assert parse_duration(text) is None


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (-1, "0 s"),
        (4.3, "4 s"),
        (119, "119 s"),
        (120, "2 min"),
        (492, "8.2 min"),
        (7200, "2 h"),
        (DAY, "24 h"),
        (7 * DAY, "7 d"),
        (1234.5 * DAY, "1,234.5 d"),
    ],
)
def test_a_span_is_in_the_largest_unit_that_it_holds_twice(seconds, text):
    assert span(seconds) == text


@pytest.mark.parametrize("key", TIMED)
def test_every_timed_property_takes_days(key):
    attribute, _ = PROPERTIES[key]
    assert getattr(Policy().child({key: "2d"}), attribute) == 2 * DAY


@pytest.mark.parametrize("key", TIMED)
@pytest.mark.parametrize("text", ["soon", "0h", "9" * 400 + "d"], ids=["word", "zero", "endless"])
def test_a_timed_property_must_be_positive_and_finite(key, text):
    with pytest.raises(ValueError, match="must be a positive duration"):
        Policy().child({key: text})
