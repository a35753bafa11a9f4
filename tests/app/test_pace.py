import asyncio
from types import SimpleNamespace

import pytest

from dibs.web import pace


@pytest.mark.parametrize(
    ("busy", "wanted", "share"),
    [(False, 0.05, 6 / 7), (False, 0.5, 0.5), (True, 0.05, 0.15), (True, 1, 0.15)],
)
def test_viewers_get_less_of_the_time_the_more_the_scheduler_needs(monkeypatch, busy, wanted, share):
    clock = SimpleNamespace(now=0.0, worked=0.0, others=0.0)

    async def sleep(seconds):
        clock.now += seconds
        clock.others += seconds * wanted

    def view():
        for _ in range(1000):
            clock.now += 0.002
            clock.worked += 0.002
            yield

    monkeypatch.setattr(pace, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(pace, "process_time", lambda: clock.worked + clock.others)
    monkeypatch.setattr(pace, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    asyncio.run(pace.Pace(lambda: busy).run(view()))

    assert clock.worked / clock.now == pytest.approx(share, abs=0.005)
