"""A backend that fails drops out of its group, and leaves nothing allocated."""

import weakref
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.measure.trial_group import TrialGroup

STORED_RUN = Path(__file__).parents[1] / "fixtures" / "run-format-1"


@pytest.mark.parametrize("concurrency", [1, 2])
def test_a_memory_error_fails_one_backend_and_frees_its_arrays(edit_record, concurrency):
    records = [edit_record(r, cores_used=0.1) for r in bench.load(STORED_RUN).records[:2]]
    group, references = TrialGroup(records, concurrency, lambda *_: None), []

    def run_stage(label):
        if label == "torch":
            array = np.zeros(8)
            references.append(weakref.ref(array))
            raise MemoryError
        return label.upper()

    assert dict(group.run_concurrently(run_stage)) == {"numpy": "NUMPY"}
    [failed] = group.pop_failed_records()
    assert (failed.backend, failed.status, failed.scores) == ("torch", "failed", {})
    assert list(group.records) == ["numpy"] and references[0]() is None
