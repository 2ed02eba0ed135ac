"""A real scheduler and two real Dask workers, as processes on the loopback address."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import distributed
import psutil
import pytest

import bench
from bench.cases.request import Request
from bench.cases.run_plan import resolve_run_plan
from bench.measure import cluster as cluster_module
from bench.measure.cluster import connect_to_cluster

pytestmark = pytest.mark.slow
SWEEP = {"backends": "numpy,baseline", "grid": {"seed": range(16)}, "repeats": 3}


def read_record_lines(directory):
    file = directory / "records.jsonl"
    return file.read_text().splitlines() if file.exists() else []


@pytest.fixture
def cluster(work_directory, wait_until, request):
    worker_count = getattr(request, "param", 2)

    def start_dask(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += [
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            work_directory / "scheduler.json",
        ]
        return subprocess.Popen(
            command, cwd=work_directory / "elsewhere", stderr=subprocess.DEVNULL
        )

    (work_directory / "elsewhere").mkdir()
    processes = [start_dask("scheduler", "--port", "0")]
    try:
        processes += [
            start_dask("worker", "--nthreads", "8", "--no-nanny") for _ in range(worker_count)
        ]
        file = work_directory / "scheduler.json"
        wait_until(lambda: file.exists() and file.read_text().strip().endswith("}"))
        yield SimpleNamespace(
            address=json.loads(file.read_text())["address"],
            processes=processes,
            start_dask=start_dask,
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_case_of_a_killed_worker_is_rescheduled(run, work_directory, cluster, wait_until):
    (work_directory / "table.csv").write_text(
        "x,y\n" + "".join(f"{n % 9},{n * 1.5}\n" for n in range(60))
    )
    table = {"data": "table.csv", "target": "y"}
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run, scheduler=cluster.address, out="run", **table, **SWEEP)
        killed_worker = psutil.Process(cluster.processes[1].pid)
        wait_until(
            lambda: (
                future.done()
                or (len(killed_worker.children()) > 1 and read_record_lines(work_directory / "run"))
            )
        )
        killed_worker.kill()
        assert len(read_record_lines(work_directory / "run")) < 32
    result = future.result()
    assert len(read_record_lines(work_directory / "run")) == 32 and result.ok
    assert [r.scores for r in result.records] == [r.scores for r in run(**table, **SWEEP).records]
    assert set(result.frame().host) == {socket.gethostname()}


def test_run_resumes_after_the_scheduler_is_killed(run, work_directory, cluster, wait_until):
    with ThreadPoolExecutor() as executor:
        future = executor.submit(run, scheduler=cluster.address, out="run", **SWEEP)
        wait_until(lambda: future.done() or read_record_lines(work_directory / "run"))
        cluster.processes[0].kill()
    with pytest.raises(bench.InputError, match="`resume`"):
        future.result()
    resumed = bench.run(resume="run", quiet=True, no_report=True)
    assert [record.status for record in resumed.records] == ["ok"] * 32
    assert len(read_record_lines(work_directory / "run")) == 32


def test_an_unreachable_scheduler_is_a_clear_error(cli, work_directory):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli(f"run --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}", status=2)
    assert "Cannot reach a Dask scheduler" in result.stderr
    assert not list(work_directory.iterdir())


def test_local_cluster_listens_only_on_loopback():
    with connect_to_cluster(
        "local", resolve_run_plan(Request.from_options("quick", {"scheduler": "local"})).cases
    ) as cluster:
        sockets = psutil.Process().net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert len({core for core_set in cluster.cores for core in core_set}) == len(cluster.cores)


def test_a_killed_client_leaves_nothing_on_the_cluster(work_directory, cluster, wait_until):
    command = ["-m", "bench", "run", "--data", "boston", "--backends", "faulty:Hangs"]
    with subprocess.Popen([sys.executable, *command, "--scheduler", cluster.address]) as client:
        wait_until((work_directory / "elsewhere/pids").exists)
        client.kill()
    workers = [psutil.Process(process.pid) for process in cluster.processes[1:]]
    wait_until(lambda: not any(worker.children() for worker in workers))
    with distributed.Client(cluster.address) as observer:
        plugins = observer.run(lambda dask_worker: list(dask_worker.plugins))
    assert "samefit" not in str(plugins)


@pytest.mark.parametrize("cluster", [1], indirect=True)
def test_a_worker_that_joins_late_gets_work(run, work_directory, cluster, wait_until):
    with ThreadPoolExecutor() as executor:
        options = {"backends": "faulty:Hangs", "timeout": 3, "grid": {"seed": range(5)}}
        future = executor.submit(run, scheduler=cluster.address, **options)
        wait_until((work_directory / "elsewhere/pids").exists)
        cluster.processes.append(
            late_worker := cluster.start_dask("worker", "--nthreads", "1", "--no-nanny")
        )
        wait_until(lambda: future.done() or len(psutil.Process(late_worker.pid).children()) > 1)
        assert not future.done()


def test_exception_in_a_case_propagates_unchanged(run, monkeypatch):
    monkeypatch.setattr("bench.measure.cluster.measure_case", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run(backends="baseline", scheduler="local")


def test_a_case_on_the_cpu_does_not_wait_for_the_gpu(run, monkeypatch):
    with_gpu = replace(cluster_module.get_machine(), gpu="H100")
    monkeypatch.setattr(cluster_module, "get_machine", lambda: with_gpu)
    with cluster_module._lock_resource("gpu-0"):
        result = run(backends="numpy,faulty:NamesRecipe", scheduler="local")
    assert [(record.status, record.environment.device) for record in result.records] == [
        ("ok", "cpu")
    ] * 2
