"""A stored run's records, results and verdict. `bench.report.run` adds its output formats."""

from functools import cached_property
from pathlib import Path

from bench.errors import Status
from bench.results.case_result import CaseResult
from bench.results.comparison import Comparison, Verdict, evaluate_paired_gate
from bench.results.ranking import build_case_results
from bench.results.record import Record
from bench.results.store import Manifest, RunDirectory


class StoredRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.directory = RunDirectory(path)
        self.manifest: Manifest = self.directory.manifest
        expected = [(case.id, label) for case in self.manifest.cases for label in case.backends]
        expected += [(case.id, case.script) for case in self.manifest.cases if case.script]
        stored = [*self.directory.read_unfinished_records(), *self.directory.read_records()]
        by_key = {(record.case, record.backend): record for record in stored}
        self.records: list[Record] = [by_key[key] for key in expected if key in by_key]
        self.missing_record_count = len(expected) - sum(
            r.status is not Status.UNFINISHED for r in self.records
        )

    @cached_property
    def results(self) -> list[CaseResult]:
        return build_case_results(self.manifest.cases, self.records)

    @cached_property
    def gate(self) -> Comparison | None:
        """With `--fail-above`, the comparison of each later version of a backend with the first."""
        return evaluate_paired_gate(self.results)

    @property
    def verdict(self) -> Verdict:
        """`fail` if a backend or the gate failed, and `unsure` if the gate is inconclusive."""
        changes = self.gate.changes if self.gate else ()
        old = {change.old.backend for change in changes}  # the gate judges their failures
        if self.missing_record_count or any(
            r.has_failed and r.backend not in old for r in self.records
        ):
            return "fail"
        if script := self.manifest.script:
            return "unsure" if script.unsupported and not script.old_times else script.verdict
        return self.gate.verdict if self.gate else "pass"

    @property
    def ok(self) -> bool:
        """Whether every backend ran or was skipped, none differs, and any gate passes."""
        return self.verdict == "pass"
