from collections import Counter

import pytest

from dibs_core.lifecycle import preemption
from dibs_core.model.ask import Ask
from dibs_core.planning.nominations import Nominations
from dibs_core.planning.preemption import grounds, leaving, victim_search, victims
from dibs_core.planning.preemption.victims import VictimSet
from tests.core.machines import contention


@pytest.mark.parametrize("seeds", [range(start, start + 30) for start in (0, 30, 60)])
def test_queues_that_contend_settle_on_their_guarantees(seeds):
    seen = sum((contention.run(seed).seen for seed in seeds), Counter())
    assert min(seen[what] for what in ("Preempted", "PreemptedByPriority", "victims judged", "priority")) > 0


@pytest.mark.parametrize(
    ("complaint", "owner", "name", "broken"),
    [
        ("could have been spared", victim_search, "spare_the_needless", lambda *given: given[2]),
        ("in vain", Nominations, "_count", lambda *_: None),
        ("never stop", grounds, "_entitled", lambda *_: True),
        (
            "is not reached",
            preemption,
            "_search",
            lambda ctx, _, ask, *__: ask.attempts.search_again(ctx.now + 15),
        ),
        ("protected pod", VictimSet, "_protections", lambda *_: ()),
    ],
)
def test_contention_notices_a_core_that_is_broken_on_purpose(monkeypatch, complaint, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    if complaint == "in vain":
        monkeypatch.setattr(Nominations, "_discount", broken)
        monkeypatch.setattr(Ask, "pressing", False)
    if complaint == "never stop":
        monkeypatch.setattr(leaving, "borrowed", lambda *_: 10**9)
        monkeypatch.setattr(victims, "within_guarantee", lambda *_, **__: False)
        monkeypatch.setattr(
            contention.Contention, "check_eviction", lambda run, _: run.seen.update(["evictions"])
        )

    def complaints():
        for seed in range(200):
            try:
                contention.run(seed)
            except AssertionError as error:
                yield str(error)

    assert any(complaint in text for text in complaints())
