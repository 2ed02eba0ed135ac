"""Timing logic, on a fake clock."""

from itertools import cycle

import pytest

from bench.measure.rounds import MIN_ROUNDS, RoundStoppingRule, run_timing_rounds
from bench.workers.messages import TimingSample


def simulate_rounds(seconds, repeats=None, **rule):
    calls = []

    def make_timer(name, times):
        def take_sample():
            calls.append(name)
            time = next(times)
            return time and TimingSample(time, time, time)

        return take_sample

    timers = {name: make_timer(name, cycle(times)) for name, times in seconds.items()}
    rounds = run_timing_rounds(timers, RoundStoppingRule(repeats, 2.0, **rule))
    return {name: len(samples) for name, samples in rounds.samples.items()}, calls


def test_each_round_runs_every_backend_once_in_random_order():
    _, calls = simulate_rounds({name: [0.02] for name in "abc"}, repeats=40)
    orders = {"".join(calls[start : start + 3]) for start in range(0, 120, 3)}
    assert all(sorted(order) == ["a", "b", "c"] for order in orders)
    assert len(orders) > 2


@pytest.mark.parametrize("other_seconds", [0.02, 0.021, 0.1])
def test_stable_times_stop_at_the_same_round_whichever_backend_is_faster(other_seconds):
    assert simulate_rounds({"a": [0.02], "b": [other_seconds]})[0] == {
        "a": MIN_ROUNDS,
        "b": MIN_ROUNDS,
    }


def test_noisy_times_are_sampled_until_the_budget_is_spent():
    assert simulate_rounds({"a": [0.03125, 0.09375]})[0] == {"a": 32}


def test_slow_ranked_backend_runs_enough_rounds_for_an_interval():
    assert simulate_rounds({"slow": [60.0], "fast": [0.02]})[0] == {"slow": 6, "fast": 6}


@pytest.mark.parametrize(("seconds", "rounds"), [(3.0, 6), (60.0, 1)])
def test_slow_unranked_backend_stops_before_the_others(seconds, rounds):
    round_counts, _ = simulate_rounds({"own": [seconds], "fast": [0.02]}, unranked={"own"})
    assert round_counts == {"own": rounds, "fast": MIN_ROUNDS}


@pytest.mark.parametrize(("undecided", "rounds"), [(0, MIN_ROUNDS), (3, 27), (999, 80)])
def test_gate_runs_rounds_until_decided_or_out_of_budget(undecided, rounds):
    answers = iter([False] * undecided)
    round_counts, _ = simulate_rounds({"a": [0.125]}, is_gate_decided=lambda: next(answers, True))
    assert round_counts == {"a": rounds}


def test_failed_backend_does_not_stop_the_others():
    assert simulate_rounds({"a": [0.02, None], "b": [0.02]}, repeats=5)[0] == {"a": 1, "b": 5}
