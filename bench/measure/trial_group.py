"""Run stages on the backends of one case. A backend that fails drops out, and the rest go on."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import assert_never

from bench.errors import BackendError, Status
from bench.measure.trial import Trial
from bench.results.record import Record
from bench.results.stage_results import Memory, Parity, Scores, Timing, TrainingSummary

ProgressCallback = Callable[[str, float, list[Record]], None]
"""Takes the current activity, the completed fraction of the case, and the unfinished records."""


class TrialGroup:
    def __init__(
        self, records: Iterable[Record], concurrency: int, on_progress: ProgressCallback
    ) -> None:
        self.records = {record.backend: record for record in records}
        """The record so far of each backend that has not failed."""
        self.trials: dict[str, Trial] = {}
        """The trial of each of those backends that has run its first fit."""
        self._concurrency, self._on_progress = concurrency, on_progress
        self._failed: list[Record] = []

    @property
    def unfinished_records(self) -> list[Record]:
        return [replace(self.records[label], status=Status.UNFINISHED) for label in self.trials]

    def store_result(
        self, label: str, result: Timing | Memory | Scores | Parity | TrainingSummary
    ) -> None:
        """Put a stage's `result` into the record of `label`, replacing any earlier one."""
        record = self.records[label]
        match result:
            case Timing():
                record = replace(record, timing=result)
            case Memory():
                record = replace(record, memory=result)
            case Scores():
                record = replace(record, evaluation=result)
            case Parity():
                record = replace(record, verification=result)
            case TrainingSummary():
                record = replace(record, training=result)
            case _:
                assert_never(result)
        self.records[label] = record

    def add_warnings(self, label: str, warnings: list[str]) -> None:
        record = self.records[label]
        self.records[label] = replace(record, warnings=record.warnings + warnings)

    def report_progress(self, activity: str, fraction: float) -> None:
        self._on_progress(activity, fraction, self.unfinished_records)

    def pop_failed_records(self) -> list[Record]:
        failed, self._failed = self._failed, []
        return failed

    def run_serially[T](
        self, stage: Callable[[str], T], labels: Iterable[str] | None = None
    ) -> Iterator[tuple[str, T]]:
        """Yield `(label, stage(label))` for each of `labels` that succeeds; by default, all."""
        labels = self._list_running_labels(labels)
        return self._drop_failed_backends((label, _try_stage(stage, label)) for label in labels)

    def run_concurrently[T](
        self, stage: Callable[[str], T], labels: Iterable[str] | None = None
    ) -> Iterator[tuple[str, T]]:
        """Like `run_serially`, but in threads, with the slowest backend started first.

        A backend that uses every core runs alone, because its idle threads may spin.
        """
        ordered = sorted(
            self._list_running_labels(labels),
            key=lambda label: -(self.records[label].timing.first_s or 0),
        )
        shared = [label for label in ordered if not self._uses_every_core(label)]
        if min(len(shared), self._concurrency) <= 1:
            shared = []
        yield from self.run_serially(stage, [label for label in ordered if label not in shared])
        executor = ThreadPoolExecutor(self._concurrency)
        try:
            futures = {executor.submit(_try_stage, stage, label): label for label in shared}
            results = ((futures[future], future.result()) for future in as_completed(futures))
            yield from self._drop_failed_backends(results)
        finally:  # after Ctrl-C, closing the worker pool ends the stages that have begun
            executor.shutdown(wait=False, cancel_futures=True)

    def _list_running_labels(self, labels: Iterable[str] | None) -> list[str]:
        """Return those of `labels` that have not failed, or all such backends for `None`."""
        requested = self.records if labels is None else labels
        return [label for label in requested if label in self.records]

    def _uses_every_core(self, label: str) -> bool:
        record = self.records[label]
        return (record.timing.cores_used or 0) > 0.9 * (record.environment.threads or 0)

    def _drop_failed_backends[T](
        self, results: Iterable[tuple[str, T | BackendError]]
    ) -> Iterator[tuple[str, T]]:
        for label, result in results:
            if isinstance(result, BackendError):
                self._record_failure(label, result)
            else:
                yield label, result

    def _record_failure(self, label: str, error: BackendError) -> None:
        record = self.records.pop(label)
        self.trials.pop(label, None)
        self._failed.append(
            replace(
                record,
                status=error.status,
                failure=error.reason,
                timing=replace(record.timing, rounds=[]),
                evaluation=Scores(),
            )
        )


def _try_stage[T](stage: Callable[[str], T], label: str) -> T | BackendError:
    """Return the result, or a new error: a caught one's traceback would keep large arrays alive."""
    try:
        return stage(label)
    except BackendError as error:
        return BackendError(error.status, error.reason)
    except MemoryError:
        return BackendError(Status.FAILED, "SameFit ran out of memory in the NumPy reference")
