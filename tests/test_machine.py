import platform
from itertools import count

import joblib
import pytest

import bench
from bench import machine


@pytest.fixture
def install_command(tmp_path, monkeypatch):
    """Return a function that installs a shell script on the PATH."""
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}")
        (tmp_path / name).chmod(0o755)

    return install


@pytest.mark.parametrize(
    ("cores", "quota", "busy", "threads", "reason"),
    [
        (64, 64, 0, 8, ""),
        (64, 2, 30, 2, "the CPU quota allows no more"),
        (4, 4, 0.2, 4, ""),
        (4, 4, 2.9, 1, "other processes are keeping 3 of the 4 CPU cores busy"),
        (2, 2, 2, 1, "other processes are keeping all CPU cores busy"),
    ],
)
def test_the_thread_count_respects_the_quota_and_busy_cores(
    monkeypatch, cores, quota, busy, threads, reason
):
    monkeypatch.setattr(machine, "list_usable_cores", lambda: range(cores))
    monkeypatch.setattr(joblib, "cpu_count", lambda: quota)
    monkeypatch.setattr(machine, "perf_counter", count().__next__)
    monkeypatch.setattr(machine, "read_cpu_busy_seconds", count(0, busy).__next__)
    monkeypatch.setattr(machine, "sleep", lambda _: None)
    assert machine.measure_available_threads() == (threads, reason)


def test_the_thread_count_is_measured_once_then_reported_and_stored(run, monkeypatch, capsys):
    monkeypatch.setattr(
        "bench.cases.run_plan.measure_available_threads", iter([(3, "of a reason")]).__next__
    )
    result = run(backends="baseline", threads=None, quiet=False, grid={"seed": [0, 1]})
    assert [case.options.threads for case in result.manifest.cases] == [3, 3]
    assert "Each backend is limited to 3 threads, because of a reason." in capsys.readouterr().err
    assert "3 threads." in repr(result)


def test_the_cpu_name_of_a_mac_is_its_chip(install_command, monkeypatch):
    install_command("sysctl", "echo Apple M3 Pro")
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    assert machine.detect_cpu_name() == "Apple M3 Pro"


def test_the_cpu_name_of_an_arm_server_includes_its_part_number(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CPU_INFO", tmp_path / "cpuinfo")
    machine.CPU_INFO.write_text("processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n\n")
    assert machine.detect_cpu_name().endswith("(part 0x41/0xd40)")


@pytest.mark.parametrize(("visible", "name"), [("1,0", "L4"), ("0", "H100"), ("", None)])
def test_the_gpu_name_follows_cuda_visible_devices(install_command, monkeypatch, visible, name):
    install_command("nvidia-smi", 'case "$*" in *id=1*) echo L4;; *) printf "H100\\nL4\\n";; esac')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert machine.detect_gpu_name() == name


@pytest.mark.slow
@pytest.mark.skipif(bool(machine.detect_gpu_name()), reason="this machine has a GPU")
def test_a_cpu_only_build_is_detected_on_a_machine_with_a_gpu(cli, install_command):
    install_command("nvidia-smi", "echo H100")
    listing = " ".join(cli("list").stdout.split())
    assert " cuda " not in listing
    assert (
        "jax sees no GPU: this build of jax has no CUDA support: pip install 'jax[cuda" in listing
    )
    assert "torch sees no GPU: " in listing and "tensorflow sees no GPU: " in listing
    line = "run --data boston --backends numpy,jax --epochs 1 --repeats 1 --no-report"
    assert "jax ran on the CPU although this machine has a GPU." in " ".join(
        cli(line).stdout.split()
    )
    stdout = " ".join(cli(line, "--device", "cuda", status=1).stdout.split())
    assert "--device cuda, but jax sees no GPU: this build" in stdout


@pytest.mark.parametrize(
    ("script", "visible", "reason"),
    [
        ("echo H100", "", "CUDA_VISIBLE_DEVICES is ''"),
        ("exit 9", "0", "nvidia-smi finds no device, or cannot reach the driver"),
    ],
)
def test_list_reports_why_no_gpu_is_visible(
    cli, install_command, monkeypatch, script, visible, reason
):
    install_command("nvidia-smi", script)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert f"No backend sees a GPU: {reason}." in " ".join(cli("list").stdout.split())


def test_fit_does_not_sample_the_load_if_threads_is_given(monkeypatch):
    monkeypatch.setattr("bench.measure.single.get_default_thread_count", pytest.fail)
    fitted = bench.fit(data="birth-life", backend="baseline", threads=1)
    assert fitted.scores["train_r2"] == pytest.approx(0, abs=1e-6)
