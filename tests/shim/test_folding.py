"""What a day of usage gives up when it has too many rows."""

from collections import Counter
from hashlib import sha256

from dibs_core.history.usage import OTHER, Payer
from dibs_core.records import Use
from dibs_shim.accounts import packing

ROWS = 6000


def name(number):
    return sha256(str(number).encode()).hexdigest()[:40]


def stored(users_and_projects):
    sheet = {
        Payer("root.ml", user, user, "", (("project", project),)): Use({"cpu": 1}, {}, {})
        for user, project in users_and_projects
    }
    folded = packing.sheet_of(packing.rows_of(packing.pack_day(sheet, packing.CLOSED_DAY)))
    assert len(folded) < len(sheet)
    return folded


def summed(sheet, by):
    sums = Counter()
    for payer, use in sheet.items():
        sums[by(payer)] += use.total["cpu"]
    return sums


def test_a_label_with_a_value_for_each_pod_takes_no_one_off_the_bill():
    sheet = stored([*(("bob", name(number)) for number in range(ROWS)), ("sue", "vision")])
    assert summed(sheet, lambda payer: (payer.user, payer.namespace)) == {
        ("bob", "bob"): ROWS,
        ("sue", "sue"): 1,
    }


def test_many_users_of_few_projects_leave_the_projects_whole():
    sheet = stored((name(number), "ab"[number % 2]) for number in range(ROWS))
    assert summed(sheet, lambda payer: payer.labels[0][1]) == {"a": ROWS / 2, "b": ROWS / 2}
    assert OTHER in summed(sheet, lambda payer: payer.user)
