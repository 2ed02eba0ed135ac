"""SameFit as users install it: the wheel, `make`, and the pytest plug-in in another project."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import bench
from backends.frameworks import ONNX_RUNTIME

ROOT = Path(__file__).parents[1]


def run_python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)


@pytest.mark.slow
def test_the_wheel_includes_its_tables_suites_and_templates(work_directory):
    run_python(
        "-m", "hatchling", "build", "-t", "wheel", "-d", work_directory, cwd=ROOT, check=True
    )
    with zipfile.ZipFile(next(work_directory.glob("*.whl"))) as wheel:
        wheel.extractall(site := work_directory / "site")
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"backends", "bench", "samefit_pytest.py"}
    environment = os.environ | {"PYTHONPATH": str(site)}
    code = "from bench.data.read import builtin; print(builtin.get_builtin_dataset_path('boston'))"
    assert run_python("-c", code, env=environment).stdout.startswith(str(site))
    line = ["-m", "bench", "run", "quick", "--backends", "numpy", "--repeats", "1", "--out", "run"]
    assert run_python(*line, env=environment).stdout.count(" same ") == 2
    assert "Time for one fit" in (work_directory / "run/report.html").read_text()


def test_a_project_with_its_own_bench_package_still_runs_its_tests(work_directory):
    (work_directory / "bench").mkdir()
    (work_directory / "bench/__init__.py").write_text("OWNER = 'theirs'")
    (work_directory / "test_it.py").write_text(
        "import bench\ndef test_it(): assert bench.OWNER == 'theirs'"
    )
    process = run_python("-m", "pytest", "-q")
    assert process.returncode == 0 and process.stdout.splitlines()[-1].startswith("1 passed")


def run_make(directory, *arguments, **environment):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        (directory / name).symlink_to(ROOT / name)
    environment = {"PATH": os.environ["PATH"], "UV_PYTHON_DOWNLOADS": "never"} | environment
    return subprocess.run(["make", *arguments], capture_output=True, text=True, env=environment)


def test_make_reports_a_missing_interpreter_in_one_line(work_directory):
    if not (uv := shutil.which("uv") or shutil.which("uv", path=ROOT / ".uv/bin")):
        pytest.skip("uv is not installed; `make test` installs it")
    process = run_make(work_directory, "setup", f"UV={uv}", "PYTHON=3.99")
    message, _make_error = process.stderr.splitlines()
    assert message.startswith("SameFit needs Python 3.14, and uv could not find or download '3.99'")
    assert not (work_directory / ".venv").exists()


@pytest.mark.parametrize(
    ("driver", "extras"), [("echo GPU 0: H100", "all,dev,cuda"), ("exit 9", "all,dev")]
)
def test_make_installs_the_cuda_extra_only_with_a_working_driver(work_directory, driver, extras):
    (work_directory / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}")
    (work_directory / "nvidia-smi").chmod(0o755)
    process = run_make(
        work_directory, "--dry-run", "setup", PATH=f"{work_directory}:{os.environ['PATH']}"
    )
    assert f"--editable '.[{extras}]'" in process.stdout


def test_make_test_gpu_uses_the_given_interpreter_without_setup(work_directory):
    [command] = run_make(work_directory, "--dry-run", "test-gpu", "PYTHON=mine").stdout.splitlines()
    assert " mine -m pytest " in command


def test_every_dependency_is_pinned_within_its_bounds_and_no_registry_is_named():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = chain(project["dependencies"], *project["optional-dependencies"].values())
    for each in map(Requirement, declared):
        assert each.name == "samefit" or versions[each.name] in each.specifier
    assert not any("://" in line for line in lines)


@pytest.mark.parametrize(
    ("variables", "expected"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")]
)
def test_onnx_runtime_telemetry_is_disabled_unless_the_variable_is_set(variables, expected):
    code = """
import os, sys
class Finder:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            sys.exit(os.getenv("ORT_DISABLE_TELEMETRY", "unset"))
sys.meta_path.insert(0, Finder())
import bench.model.onnx_file
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | variables
    assert run_python("-c", code, env=environment).stderr.strip() == expected


@pytest.mark.parametrize(
    ("backend", "out", "action"),
    [("numpy", "m.onnx", "Writing an ONNX file"), ("sklearn-gbdt", "m", "Saving sklearn-gbdt")],
)
def test_a_missing_onnx_runtime_raises_with_install_advice(
    work_directory, monkeypatch, backend, out, action
):
    monkeypatch.setitem(vars(ONNX_RUNTIME), "distributions", ("absent",))
    monkeypatch.setitem(vars(ONNX_RUNTIME), "max_python", (3, 11))
    expected = f"{action} needs ONNX Runtime, .*: install SameFit with Python 3.11.$"
    with pytest.raises(bench.InputError, match=expected):
        bench.fit(data="boston", epochs=1, backend=backend, out=out)
    assert not list(work_directory.iterdir())
