"""`list`: the available backends, data sets and suites."""

from collections.abc import Iterator
from functools import cache

from backends.catalog import Entry, available, frameworks
from backends.frameworks import Framework
from bench.cases.suite import list_builtin_suites
from bench.data.read.builtin import BUILTIN_DATASETS
from bench.errors import BackendError
from bench.machine import describe_missing_gpu, get_machine
from bench.report.document import Block, Heading, Line, TextTable


def build_backend_and_dataset_listing() -> list[Block]:
    backends = [_format_backend_row(name, entry) for name, entry in available().items()]
    tables = [[name, table.target, table.summary] for name, table in BUILTIN_DATASETS.items()]
    return [
        Heading("Backends"),
        TextTable(["name", "maths", "version", "device", "description"], backends, "lllll"),
        *_describe_missing_gpus(),
        Heading("Data sets"),
        TextTable(["name", "target", "description"], tables, "lll"),
        Heading("Suites"),
        TextTable(["name", "description"], list(list_builtin_suites().items()), "ll"),
    ]


def _format_backend_row(name: str, entry: Entry) -> list[str]:
    if entry.framework is None:
        return [name, "", "", "", entry.target]
    version, *other_versions = (each.installed_version for each in entry.frameworks)
    if not (version and all(other_versions)):
        python, extra = entry.framework.required_python, entry.framework.extra
        status = "not installed" + (f" (extra: {extra})" if extra else "")
        status = f"needs Python {python}" if python else status
        return [name, entry.maths or "", status, "", entry.summary]
    has_gpu = entry.cuda and get_machine().gpu and not _get_gpu_error(entry.frameworks[-1])
    return [name, entry.maths or "", version, "cuda" if has_gpu else "cpu", entry.summary]


def _describe_missing_gpus() -> Iterator[Line]:
    if not get_machine().gpu:
        yield Line(f"No backend sees a GPU: {describe_missing_gpu()}.", "quiet")
        return
    for framework in frameworks().values():
        has_cuda_build = framework.cuda_build and framework.installed_version
        if has_cuda_build and (error := _get_gpu_error(framework)):
            yield Line(f"{framework.module} sees no GPU: {error}", "warning")


@cache
def _get_gpu_error(framework: Framework) -> str:
    """Return why `framework` sees no GPU, or `""`.

    This starts a worker, because only the framework knows whether its build matches the driver.
    """
    from bench.options.groups import Options
    from bench.workers.pool import WorkerPool

    name = next(name for name, entry in available().items() if entry.framework is framework)
    with WorkerPool() as pool:
        try:
            return pool.get_worker(name, Options(threads=1)).info.gpu_error
        except BackendError as error:
            return f"its worker failed to start: {error.reason}"
