import shutil
from itertools import count
from pathlib import Path

import pytest

import bench

STORED_RUN = Path(__file__).parents[1] / "fixtures" / "run-format-1"


@pytest.fixture
def load_stored_run(tmp_path, edit_record):
    """Return a function that copies a stored run and overrides record fields by backend."""
    numbers = count()

    def load_copy(**changes):
        path = shutil.copytree(STORED_RUN, tmp_path / f"run-{next(numbers)}")
        if changes:
            run = bench.load(path)
            noise_free = {"calibration": [1.0] * 12, "other_load": 0.0, "rounds": [1.0] * 12}
            noise_free |= {"core_latency": [1.0] * 12, "cores_used": 2.0}
            run.directory.replace_records(
                [edit_record(r, **noise_free | changes.get(r.backend, {})) for r in run.records]
            )
        return bench.load(path)

    return load_copy
