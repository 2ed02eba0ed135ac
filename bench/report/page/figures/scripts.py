"""The learning curves of two scripts."""

from collections.abc import Sequence

import numpy as np

from bench.report.page.drawing.axes import draw_empty_chart, make_linear_scale
from bench.report.page.drawing.palette import BLUE, RED, Style
from bench.report.page.drawing.shapes import Figure
from bench.scripts.compare.effects import Effects

MIN_SCORE = -0.25


def plot_script_learning_curves(effects: Effects, names: Sequence[str]) -> Figure:
    legend = dict(zip(names, (Style(BLUE), Style(RED, 1)), strict=True))
    # An untrained or diverged model's R² is far below 0, and would flatten the curves.
    floor = min(MIN_SCORE, max(scores.max() for _, scores in effects.curves) - 0.5)
    curves = [(epochs, scores.clip(floor)) for epochs, scores in effects.curves]
    epochs, scores = (np.concatenate(parts) for parts in zip(*curves, strict=True))
    area, shapes = draw_empty_chart(
        make_linear_scale([0, *epochs], 0.02),
        make_linear_scale(scores),
        ("epoch", effects.metric),
        legend,
    )
    shapes += [
        area.draw_line(*curve, style) for curve, style in zip(curves, legend.values(), strict=True)
    ]
    caption = "Each script's training, replayed by the reference and scored on held-out rows."
    caption += f" Scores below {floor:.2g} are clipped." if scores.min() == floor else ""
    return Figure("curves", "Both learning curves", caption, area.figure_height, shapes)
