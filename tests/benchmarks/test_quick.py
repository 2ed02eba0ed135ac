"""The `quick` suite under pytest-benchmark: `pytest tests/benchmarks`."""

import pytest

from bench.cases.suite import expand_suite

CASES = [(spec.name, name) for spec in expand_suite("quick", {}) for name in spec.options.backends]


@pytest.mark.parametrize(("case", "backend"), CASES)
def test_fit(samefit, case, backend):
    record = samefit(backend, suite="quick", only=case)
    metric = "r2" if case == "boston" else "accuracy"
    min_score = {"r2": 0.6, "accuracy": 0.7}[metric]
    assert (record.scores[metric] > min_score) == (backend != "baseline")
