"""Detect the hardware and package versions without importing any framework."""

import os
import platform
import shutil
import socket
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from time import perf_counter, process_time, sleep

import psutil

from backends.catalog import frameworks
from bench.version import __version__

MAX_DEFAULT_THREADS = 8
LOAD_SAMPLE_SECONDS = 0.15  # the kernel counts busy time in hundredths of a second
CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Machine:
    host: str
    cpu: str
    cores: int
    memory_gb: int
    gpu: str | None
    system: str

    @property
    def hardware(self) -> str:
        return self.cpu + (f", {self.gpu}" if self.gpu else "")


def get_machine() -> Machine:
    """Return this machine. `cores` is per thread, since a Dask worker may be pinned to a subset."""
    return _detect_machine(len(list_usable_cores()))


@cache
def _detect_machine(core_count: int) -> Machine:
    return Machine(
        host=socket.gethostname(),
        cpu=detect_cpu_name(),
        cores=core_count,
        memory_gb=round(psutil.virtual_memory().total / 2**30),
        gpu=detect_gpu_name(),
        system=f"{platform.system()} {platform.machine()}",
    )


def list_usable_cores() -> list[int]:
    """Return the indices of the logical cores in this thread's CPU affinity."""
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def count_physical_cores() -> int:
    """Return the number of usable physical cores. Hyper-threads of one core slow each other."""
    return max(1, len(list_usable_cores()) // _count_threads_per_core())


@cache
def _count_threads_per_core() -> int:
    logical = psutil.cpu_count() or 1
    return max(1, logical // (psutil.cpu_count(logical=False) or logical))


def read_cpu_busy_seconds() -> float:
    """Return the cumulative busy time of the usable cores, over all processes."""
    times_by_core = psutil.cpu_times(percpu=True)
    busy_states = ("user", "nice", "system", "steal")
    usable_times = (
        times_by_core[core] for core in list_usable_cores() if core < len(times_by_core)
    )
    return sum(getattr(times, kind, 0) for times in usable_times for kind in busy_states)


def measure_available_threads() -> tuple[int, str]:
    """Return how many threads can each have an idle core now, and what limits that, or `""`.

    With more threads than idle cores, spin-waiting threads can slow a fit 100 times.
    """
    from joblib import cpu_count  # respects a container's CPU quota

    cores = len(list_usable_cores())
    limits = {"": min(cores, MAX_DEFAULT_THREADS), "the CPU quota allows no more": cpu_count()}
    if min(limits.values()) > 1:
        start_time, start_busy_seconds = perf_counter(), read_cpu_busy_seconds() - process_time()
        sleep(LOAD_SAMPLE_SECONDS)
        busy_cores = round(
            (read_cpu_busy_seconds() - process_time() - start_busy_seconds)
            / (perf_counter() - start_time)
        )
        busy = "all" if busy_cores >= cores else f"{busy_cores} of the {cores}"
        limits[f"other processes are keeping {busy} CPU cores busy"] = max(1, cores - busy_cores)
    reason = min(limits, key=limits.__getitem__)
    return limits[reason], reason


def get_default_thread_count() -> int:
    """Return the default thread count. It is measured once, so that workers can be reused."""
    return _measure_default_thread_count(tuple(list_usable_cores()))


@cache
def _measure_default_thread_count(cores: tuple[int, ...]) -> int:
    return measure_available_threads()[0]


def get_package_versions() -> dict[str, str]:
    installed = {name: each.installed_version for name, each in frameworks().items()}
    framework_versions = {name: number for name, number in installed.items() if number}
    core_versions = {
        "samefit": __version__,
        "python": platform.python_version(),
        "scipy": version("scipy"),
    }
    return core_versions | framework_versions


def detect_cpu_name() -> str:
    if platform.system() == "Darwin":  # `platform.processor` returns "arm" for every Apple chip
        return _capture_stdout("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    if not CPU_INFO.exists():
        return platform.processor() or platform.machine()
    lines = (line.partition(": ") for line in CPU_INFO.read_text().partition("\n\n")[0].split("\n"))
    cpu_info = {key.strip(): value for key, _, value in lines}
    name = cpu_info.get("model name", platform.machine())
    # Cloud hosts use one model name for several generations, and Arm servers report none.
    if "cpu family" in cpu_info:
        return f"{name} (family {cpu_info['cpu family']}/{cpu_info['model']})"
    if "CPU part" in cpu_info:
        return f"{name} (part {cpu_info['CPU implementer']}/{cpu_info['CPU part']})"
    return name


def get_visible_gpu_id() -> str | None:
    """Return the index or UUID of the first GPU in `CUDA_VISIBLE_DEVICES`, or `None`."""
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    return None if first in ("", "-1") else first


def detect_gpu_name() -> str | None:
    if not (gpu_id := get_visible_gpu_id()):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    # nvidia-smi ignores CUDA_VISIBLE_DEVICES, and rejects some IDs that are valid there.
    return (_capture_stdout(*query, f"--id={gpu_id}") or _capture_stdout(*query)).partition("\n")[
        0
    ] or None


def describe_missing_gpu() -> str:
    """Return the reason why `detect_gpu_name` returned `None`."""
    if not shutil.which("nvidia-smi"):
        return "nvidia-smi, which comes with NVIDIA's driver, is not on the PATH"
    if not get_visible_gpu_id():
        return f"CUDA_VISIBLE_DEVICES is {os.environ['CUDA_VISIBLE_DEVICES']!r}"
    return "nvidia-smi finds no device, or cannot reach the driver"


def _capture_stdout(*command: str) -> str:
    """Return the standard output of `command`, or `""` if it is missing or fails."""
    if not shutil.which(command[0]):
        return ""
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return process.stdout.strip() if process.returncode == 0 else ""
