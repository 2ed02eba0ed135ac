import hashlib
import os
import pickle
import runpy
from pathlib import Path

import pytest

from bench.scripts.execute import RunSettings, Script, trace_script
from bench.scripts.recover.recovery import recover

TABLE = runpy.run_path(str(Path(__file__).parents[1] / "fixtures/script_pairs.py"))["TABLE"]


@pytest.fixture(scope="session")
def recovered(tmp_path_factory):
    """Recovers a script from its text. Each is run once, whichever process asks first."""
    base = tmp_path_factory.getbasetemp()
    cache_directory = base.parent if os.getenv("PYTEST_XDIST_WORKER") else base

    def call(text):
        file = cache_directory / f"{hashlib.sha256(text.encode()).hexdigest()[:12]}.py"
        if not (kept := file.with_suffix(".trace")).exists():
            file.write_text(TABLE + text)
            own = file.with_suffix(f".{os.getpid()}")
            own.write_bytes(
                pickle.dumps(
                    trace_script(Script(str(file)), "diff", own, RunSettings(600, {})).trace
                )
            )
            own.replace(kept)
        return recover(pickle.loads(kept.read_bytes()))

    return call
