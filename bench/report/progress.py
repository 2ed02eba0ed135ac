"""Print notices and a run's progress on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from time import monotonic

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from bench.cases.case import DETAILED_CASES, Case, PendingWork
from bench.metrics import METRICS
from bench.report import units
from bench.report.document import (
    Line,
    build_rich_table,
    create_console,
    print_blocks,
    replace_control_characters,
)
from bench.report.summary import build_results_table
from bench.results.case_result import CaseResult
from bench.results.ranking import build_case_results
from bench.results.record import Record

REDRAW_SECONDS = 0.2
LOG_SECONDS = 10.0


class Reporter:
    """Redraws only when called between fits, because a refresh thread would disturb timing."""

    def __init__(self, quiet: bool = False) -> None:
        self.console = create_console(stderr=True)
        self.console.quiet = quiet
        self.live: Live | None = None
        if self.console.is_terminal and not self.console.is_jupyter and not quiet:
            self.live = Live(console=self.console, auto_refresh=False, transient=True)

    def print_notice(self, text: str) -> None:
        if self.console.is_jupyter or self.live:
            print_blocks([Line(text, "quiet")], self.console)
        else:
            self.console.out(replace_control_characters(text))

    @contextmanager
    def track_progress(self, work: PendingWork) -> Iterator[None]:
        """Display the progress of `work` for the duration of the `with` block."""
        self.backends_per_case = {case.id: len(backends) for case, backends in work}
        self.total_count, self.finished_count = sum(self.backends_per_case.values()), 0
        self.start_time = self.last_draw_time = monotonic()
        self.shown_backends: set[str] = set()
        with self.live or nullcontext():
            yield

    def update_progress(
        self, case: Case, activity: str, fraction: float, unfinished: list[Record]
    ) -> None:
        """Show `activity`, with `fraction` of `case` complete and its `unfinished` records.

        A terminal gets a live table. A log gets each new record, and a line every `LOG_SECONDS`.
        """
        new_records = [record for record in unfinished if record.backend not in self.shown_backends]
        self.shown_backends.update(record.backend for record in new_records)
        if len(self.backends_per_case) > DETAILED_CASES:  # a long sweep would flood the screen
            new_records = []
        if not self.live:
            for result in build_case_results([case], new_records):
                self._log_first_fits(result)
        now = monotonic()
        should_redraw = now - self.last_draw_time >= (REDRAW_SECONDS if self.live else LOG_SECONDS)
        if self.console.quiet or not (should_redraw or (new_records and self.live)):
            return
        self.last_draw_time = now
        run_fraction = (
            self.finished_count + fraction * self.backends_per_case[case.id]
        ) / self.total_count
        text = replace_control_characters(f"{case.title}: {activity}")
        if 0.03 < run_fraction < 1:
            minutes, seconds = divmod(round((now - self.start_time) * (1 / run_fraction - 1)), 60)
            remaining = f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
            text = f"{text} (about {remaining} left in total)"
        results = build_case_results([case], unfinished)
        if self.live:
            tables: list[RenderableType] = [
                build_rich_table(build_results_table(each)) for each in results
            ]
            bar = ProgressBar(1, run_fraction, width=40)
            self.live.update(Group(*tables, Text(text), bar), refresh=True)
            return
        self.print_notice(f"[{run_fraction:.0%} of the run] {text}")
        timed = [each for result in results for each in result.summaries if each.warm_time]
        if timed and "repetition" in activity:
            timed.sort(key=lambda each: each.warm_s or 0)
            times = ", ".join(f"{each.backend} {units.format_warm_time(each)}" for each in timed)
            self.print_notice(f"  warm {case.timed_operation} times so far: {times}")

    def mark_case_finished(self, case: Case) -> None:
        self.update_progress(case, "finished", 1, [])
        self.finished_count += self.backends_per_case[case.id]
        self.shown_backends.clear()

    def _log_first_fits(self, result: CaseResult) -> None:
        for each in result.summaries:
            first_fit, score = each.first_s, each.get_mean_score(result.score_key)
            self.print_notice(
                f"{result.case.title}: {each.backend}: "
                f"the first {result.case.timed_operation} took {units.format_seconds(first_fit)} "
                f"({units.format_seconds(each.cold_s)} with process start-up and imports), "
                f"{METRICS[result.case.metric].title} {units.format_score(score)}"
            )
