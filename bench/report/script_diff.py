"""Format the result of `diff` as text, JSON and HTML."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.formatting import format_count, format_list
from bench.redaction import redact_text
from bench.report import units
from bench.report.document import Block, Displayable, Heading, Line, TextTable
from bench.scripts.compare.difference import Difference
from bench.scripts.compare.effects import Effects
from bench.scripts.recover.recovery import Recovery

MeasuredDifference = tuple[Difference, float | None]


@dataclass(frozen=True)
class ComparedScript:
    name: str
    recovery: Recovery
    warnings: list[str]

    @property
    def unsupported(self) -> list[str]:
        return [each.sentence(self.name) for each in self.recovery.doubts]


@dataclass(frozen=True, repr=False)
class ScriptDiff(Displayable):
    a: ComparedScript
    b: ComparedScript
    all_differences: list[Difference]
    effects: Effects | None
    path: Path

    @property
    def verdict(self) -> str:
        """`same`, `differ` or `unsure`."""
        if not all(each.is_note for each in self.all_differences):
            return "differ"
        return "unsure" if self.a.unsupported or self.b.unsupported else "same"

    @property
    def differences(self) -> list[dict[str, Any]]:
        """The differences that an option or edit can remove, largest effect first."""
        return [
            self._serialize_difference(*each)
            for each in self._rank_by_effect()
            if not each[0].is_note
        ]

    @property
    def notes(self) -> list[dict[str, Any]]:
        """The formula differences that no built-in framework option removes."""
        return [
            self._serialize_difference(*each) for each in self._rank_by_effect() if each[0].is_note
        ]

    @property
    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            Heading(f"a: {self.a.name}   b: {self.b.name}"),
            *map(Line, self._summarize_differences()),
        ]
        blocks += [Line(text, "warning") for text in self.a.unsupported + self.b.unsupported]
        groups: dict[str, list[MeasuredDifference]] = {}
        for difference, effect in self._rank_by_effect():
            groups.setdefault(self._get_section_title(difference, effect), []).append(
                (difference, effect)
            )
        for title, members in sorted(groups.items(), key=lambda group: group[1][0][0].is_note):
            blocks.append(Heading(title))
            blocks += [block for each in members for block in self._build_difference_table(*each)]
        for script in (self.a, self.b):
            blocks += [
                Line(f"{script.name} warned: {text}", "warning") for text in script.warnings[:5]
            ]
        return blocks

    def to_json(self) -> str:
        effects, scores = self.effects, None
        if effects:
            scores = {
                name: getattr(effects, name) for name in ("metric", "seeds", "a", "b", "spread")
            }
            scores["gap_is_closed"] = effects.gap_is_closed
        document = {
            "verdict": self.verdict,
            "differences": self.differences,
            "notes": self.notes,
            "scores": scores,
            "not_followed": self.a.unsupported + self.b.unsupported,
            "warnings": {"a": self.a.warnings, "b": self.b.warnings},
        }
        return json.dumps(document, indent=1) + "\n"

    def render_html_page(self) -> bytes:
        from bench.report.page.figures.scripts import plot_script_learning_curves
        from bench.report.page.outline import Gallery, Section
        from bench.report.page.render import render_page

        names = [f"a: {self.a.name}", f"b: {self.b.name}"]
        figures = (
            [Gallery([plot_script_learning_curves(self.effects, names)])] if self.effects else []
        )
        _, *blocks = self.blocks
        heading_index = next(
            (n for n, block in enumerate(blocks) if isinstance(block, Heading)), len(blocks)
        )
        section = Section(
            "answer", "The answer", "", [*blocks[:heading_index], *figures, *blocks[heading_index:]]
        )
        return render_page("Two scripts", names, [section], "diff.html")

    def _rank_by_effect(self) -> list[MeasuredDifference]:
        """Return each difference with its effect on the score, largest effect first."""
        effects = self.effects.each if self.effects else [None] * len(self.all_differences)
        # Among unmeasured differences, the initial weights are the least likely cause.
        measured = zip(self.all_differences, effects, strict=True)
        return sorted(measured, key=lambda each: (-abs(each[1] or 0), each[0].topic == "init"))

    def _get_section_title(self, difference: Difference, effect: float | None) -> str:
        if difference.is_note:
            return "Formula differences that no built-in option removes"
        if self.effects is None or effect is None:
            return "Differences whose effect could not be measured"
        matters = self.effects.matters(difference, effect)
        return "Differences that affect the score" if matters else "Differences within noise"

    def _summarize_differences(self) -> Iterator[str]:
        yield {
            "same": "The scripts train the same way, judging by a replay of their first steps.",
            "differ": f"The scripts have {format_count(len(self.differences), 'difference')}.",
            "unsure": "No difference was found, but the scripts could not be verified to match.",
        }[self.verdict]
        if not (effects := self.effects):
            return
        yield (
            f"Held-out {effects.metric} is {units.format_score(effects.a)} for a and "
            f"{units.format_score(effects.b)} for b, each trained on 75% of its rows. "
            f"Over {effects.seeds} seeds, a's score has a standard deviation of "
            f"{effects.spread:.3f}."
        )
        if self.all_differences:
            yield "Each effect below is measured by retraining script a with only that change."
        if significant := [
            d.about for d, effect in self._rank_by_effect() if effects.matters(d, effect)
        ]:
            extent = "explained" if effects.gap_is_closed else "only partly explained"
            yield f"The score difference is {extent} by {format_list(significant)}."
        elif self.differences and effects.gap_is_closed:
            yield "No difference changes the score by more than random variation does."
        elif self.differences:
            yield "No single difference explains the score difference: several cause it together."

    def _build_difference_table(
        self, difference: Difference, effect: float | None
    ) -> Iterator[Block]:
        title = f"[{difference.topic}] {difference.about}"
        if self.effects and effect is not None:
            title += f". Effect on {self.effects.metric}: {-effect:+z.3f}"
        rows = [
            [letter, f"line {line.number}" if line else "", text]
            for letter, line, text in zip("ab", difference.lines, difference.sides, strict=True)
        ]
        rows += [["", "", redact_text(line.source)]] if (line := difference.lines[1]) else []
        rows += [["", "fix", difference.change]] if difference.change else []
        yield TextTable(["", "", title], rows, "lll")

    def _serialize_difference(self, difference: Difference, effect: float | None) -> dict[str, Any]:
        line_a, line_b = difference.lines
        return {
            "topic": difference.topic,
            "about": difference.about,
            **dict(zip("ab", difference.sides, strict=True)),
            "line": line_b and line_b.number,
            "file": line_b and line_b.file,
            "source": line_b and redact_text(line_b.source),
            "a_line": line_a and line_a.number,
            "change": difference.change or None,
            "effect": effect,
            "matters": self.effects.matters(difference, effect)
            if self.effects and effect is not None
            else None,
        }
