import pytest

from dibs_core.records import Window
from dibs_shim.objects.maintenance import read_window


@pytest.mark.parametrize(
    "text",
    [
        "2030-01-01T00:00:00Z/2030-01-01T02:00:00Z",
        " 2030-01-01t00:00:00z / 2030-01-01T02:00:00.000Z\n",
        "2030-01-01 01:00:00+01:00/2029-12-31T21:00-05:00",
    ],
)
def test_spellings_of_one_window(text):
    assert read_window(text) == Window(1_893_456_000, 1_893_463_200)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-01-01T00:00:00Z", "must be START/END"),
        ("1/2/2030/1/3/2030", "must be START/END"),
        ("2030-01-01T00:00:00/2030-01-01T02:00:00", "with their zones"),
        ("2030-01-01T00:00:00Z/PT2H", "not 'PT2H'"),
        ("2030-01-01T00:00:00Z/9999-12-31T23:59:59-23:00", "RFC 3339"),
        ("2030-01-02T00:00:00Z/2030-01-01T00:00:00Z", "must end after it starts"),
    ],
)
def test_mistakes_name_their_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        read_window(text)
