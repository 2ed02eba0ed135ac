"""A worker hides only the modules that its framework does not need."""

import pytest

from backends.catalog import Entry
from backends.frameworks import Framework
from bench.workers import backend

HEADER = "import sys\nfrom backends.numpy_net import NumpyNet\n"
FOOTER = """
class Net(NumpyNet):
    def train(self, X, y):
        on_fit(len(X))
        open("modules", "w").write(" ".join(sys.modules))
        return super().train(X, y)
try:
    import pandas
except ImportError:
    pass
"""


@pytest.fixture
def add_framework(work_directory, monkeypatch):
    """Register the built-in backend `new`, whose module is its own framework."""

    def add(source):
        (work_directory / "newlib.py").write_text(HEADER + source + FOOTER)
        entry = Entry("newlib:Net", "", Framework("newlib", ("numpy",), "#000"), "recipe", True)
        monkeypatch.setitem(backend._get_catalog(), "new", entry)
        monkeypatch.setenv("PYTHONPATH", str(work_directory), prepend=":")

    return add


@pytest.mark.parametrize(
    "source",
    [
        "import scipy.special, PIL\ndef on_fit(rows): pass",
        "def on_fit(rows): import scipy",
        "def on_fit(rows):\n    if rows > 64: import scipy",
        "try: import scipy\nexcept ImportError: raise OSError('No')\ndef on_fit(rows): pass",
    ],
    ids=["on import", "in the warm-up", "in a later fit", "behind another error"],
)
def test_an_undeclared_import_succeeds_and_an_optional_one_does_not(
    run, work_directory, add_framework, source
):
    add_framework(source)
    [record] = run(backends="new", out="run").records
    assert (record.status, record.parity) == ("ok", "same")
    assert {"scipy", "pandas"} & {*(work_directory / "modules").read_text().split()} == {"scipy"}
    assert "Traceback" not in (work_directory / "run/logs/new.log").read_text()


def test_an_uninstalled_module_fails_the_backend(run, add_framework):
    add_framework("import absent")
    [record] = run(backends="new").records
    assert record.reason == "ModuleNotFoundError: No module named 'absent'"


def test_a_worker_that_compiled_bytecode_is_restarted_before_timing(
    run, work_directory, add_framework, monkeypatch
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    add_framework("open('starts', 'a').write('x')\ndef on_fit(rows): pass")
    for expected in ("xx", "xxx"):
        assert [record.status for record in run(backends="new").records] == ["ok"]
        assert (work_directory / "starts").read_text() == expected
