"""Ten times the size must not cost much more than ten times the work. Work is counted in calls, not timed."""

import sys
from contextlib import contextmanager

import pytest

from dibs_core.planning.preemption import victim_search
from perf.core import one_pod_ends
from perf.driver import Driver
from perf.turns.parts import PARTS, scene_of
from perf.turns.play import Play
from perf.turns.search import mix

SECONDS_PER_CALL = 0.15e-6


@contextmanager
def clock_of_calls():
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    def clock():
        # It is read before and after each turn.
        sys.setprofile(None if sys.getprofile() else count)
        return calls * SECONDS_PER_CALL

    try:
        yield clock
    finally:
        sys.setprofile(None)


def counted(scene):
    """Plays the scene on a clock that only the core's calls move."""
    with clock_of_calls() as clock:
        return Play(scene, clock, seconds=2, completions=3).play()


@pytest.mark.parametrize("part", [part for part in PARTS if part != "many-victims"])
def test_ten_times_the_size_takes_at_most_fifteen_times_the_calls(part):
    small, large = (counted(scene_of([part], scale)) for scale in (0.02, 0.2))
    assert large["seconds"] <= 15 * small["seconds"]
    assert large["turn"] <= 250 and large["probe"] <= 1000


def test_ten_times_the_victims_take_at_most_fifteen_times_the_calls():
    def scene(scale):
        built = scene_of(["many-victims"], scale)
        built.must_start.clear()
        built.batches = [
            [built.copy(pod, created=pod.created - 60) for pod in pods] for pods in built.batches
        ]
        return built

    small, large = counted(scene(0.05)), counted(scene(0.5))
    assert large["evicted"] == small["evicted"] == 16
    assert large["seconds"] <= 15 * small["seconds"]


def test_no_completion_costs_an_earmark_or_a_try_for_each_of_a_thousand_queues(monkeypatch):
    def timed(driver, pods):
        with clock_of_calls() as clock:
            began = clock()
            driver.tell(pods)
            driver.decide()
            return clock() - began

    monkeypatch.setattr(Driver, "timed", timed)
    counts = one_pod_ends(1)
    assert counts["worst"] <= 10 * counts["median"] <= 250


def test_declared_members_cost_nothing():
    def seconds(members):
        scene = scene_of(["huge-declarations"], 0.01)
        queue = scene.batches[0][0].queue
        scene.batches = [[scene.gang(members, "1", queue, present=1)[0] for _ in range(20)]]
        scene.questions = scene.batches[0]
        return counted(scene)["seconds"]

    assert seconds(50_000) <= 1.1 * seconds(1000)


@pytest.mark.parametrize("seed", [21, 25, 57])
def test_victim_search_for_a_gang_that_must_stay_together_does_not_pack_in_vain_for_long(seed):
    assert counted(mix(seed)[0])["turn"] <= 125


@pytest.mark.parametrize("seed", range(4))
def test_a_mix_of_rules_and_quotas_has_no_long_turn(seed):
    assert counted(mix(seed, 0.1)[0])["turn"] <= 250


def test_preemptor_finds_its_victims_node_among_many_that_have_room_only_by_count(monkeypatch):
    monkeypatch.setattr(victim_search, "_STEPS", 4000)
    assert Play(scene_of(["device-shares"], 0.2), seconds=2, completions=1).play()["evicted"] == 1
