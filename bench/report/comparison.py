"""Format a comparison of an old and a new version as tables and sentences."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from bench.cases.case import DETAILED_CASES
from bench.formatting import format_list
from bench.report import units
from bench.report.document import Block, Displayable, Heading, Line, TextTable, drop_empty_columns
from bench.results.comparison import Change, Comparison, Verdict, get_worst_verdict
from bench.results.stats import TIE_RATIO

HEADER = [
    "backend",
    "before",
    "after",
    "change (95% CI)",
    "pace-corrected",
    "MB",
    "score",
    "verdict",
]
CORRECTION_LEGEND = '"pace-corrected" is the change after correcting for the speed of the machine.'
PAIRED_ADVICE = (
    "For a conclusive result, time both versions in one run: use --fail-above with either "
    "--backends NAME@OLD_PYTHON,NAME@NEW_PYTHON or --against GIT_REF."
)


@dataclass(frozen=True, repr=False)
class ComparisonReport(Displayable):
    comparison: Comparison
    paired: bool = False
    """Whether the old and new versions were timed in the same rounds."""

    @property
    def verdict(self) -> Verdict:
        return self.comparison.verdict

    @property
    def blocks(self) -> list[Block]:
        changes_by_case = defaultdict(list)
        for change in self.comparison.changes:
            changes_by_case[change.title].append(change)
        blocks: list[Block] = []
        shown_titles = list(changes_by_case)
        if len(changes_by_case) > DETAILED_CASES:
            verdicts = {
                title: get_worst_verdict(each.verdict for each in changes_by_case[title])
                for title in changes_by_case
            }
            shown_titles = [
                title
                for verdict in ("fail", "unsure")
                for title in changes_by_case
                if verdicts[title] == verdict
            ]
            case_count = len(changes_by_case)
            pass_count_text = f"{case_count - len(shown_titles):,} of {case_count:,} cases pass."
            if shown_titles:
                pass_count_text += f" Up to {DETAILED_CASES} of the others are shown below."
            blocks.append(Line(pass_count_text))
        for title in shown_titles[:DETAILED_CASES]:
            blocks += [Heading(title), *_build_case_blocks(changes_by_case[title])]
        if any(change.corrected_ratio is not None for change in self.comparison.changes):
            blocks.append(Line(CORRECTION_LEGEND, "quiet"))
        if differences := self.comparison.differences:
            blocks += [
                Heading("Differences between the runs"),
                TextTable(["", "old", "new"], differences, "lll"),
            ]
        return [*blocks, Line(self._describe_verdict())]

    def _describe_verdict(self) -> str:
        if self.verdict == "pass":
            limit = self.comparison.limit
            return (
                f"Pass: no backend slowed by more than {limit:.0%}, and no status, parity or score "
                "regressed."
            )
        if self.verdict == "fail":
            subject = "version" if self.paired else "run"
            return f"Fail: the new {subject} has a regression or a failure."
        if self.paired:
            return "Inconclusive: the new version may or may not have a regression."
        if not any(change.old.ok for change in self.comparison.changes):
            return "Inconclusive: the old run has no finished result. Finish it with run --resume."
        return f"Inconclusive: the runs are too noisy, or their conditions differ. {PAIRED_ADVICE}"


def _build_case_blocks(changes: list[Change]) -> Iterator[Block]:
    yield drop_empty_columns(TextTable(HEADER, [*map(_format_change_row, changes)], "lrrlrrrl"))
    backends = defaultdict(list)
    for change in changes:
        for _, reason in change.findings:
            backends[reason].append((change.new or change.old).backend)
    yield from (
        Line(f"{format_list(names)}: {reason}.", "warning") for reason, names in backends.items()
    )


def _format_change_row(change: Change) -> list[str]:
    summaries = [change.old, change.new] if change.new and change.new.ok else [change.old]
    old_fit, new_fit, *_ = [*map(units.format_warm_time, summaries), ""]
    time_change, ratio = "", change.ratio
    if ratio:
        time_change = f"{ratio.value - 1:+z.0%}"
        if ratio.low and ratio.high:
            time_change += f" ({ratio.low - 1:+z.0%} to {ratio.high - 1:+z.0%})"
    corrected = "" if change.corrected_ratio is None else f"{change.corrected_ratio - 1:+z.0%}"
    memory = " to ".join(
        units.format_megabytes(summary.peak_mb).removesuffix(" MB")
        for summary in summaries
        if summary.peak_mb is not None
    )
    scores = " to ".join(
        dict.fromkeys(
            units.format_score(summary.get_mean_score(change.score_name)) for summary in summaries
        )
    )
    if len(summaries) == 1:  # on their own, the old values would be mistaken for the new
        memory = scores = ""
    verdict: str = change.verdict
    is_faster = (
        ratio
        and ratio.high
        and ratio.high < 1
        and (change.corrected_ratio or ratio.value) < 1 / TIE_RATIO
    )
    if verdict == "pass" and is_faster:
        verdict = "faster"
    backend = (change.new or change.old).backend
    return [backend, old_fit, new_fit, time_change, corrected, memory, scores, verdict]
