"""Render a figure with Matplotlib, as a PNG, SVG or PDF file."""

import io
import warnings

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from bench.report.document import replace_control_characters
from bench.report.page.drawing.shapes import (
    WIDTH,
    Animation,
    Dots,
    Figure,
    Polygon,
    Polyline,
    Shape,
    Text,
)

MARGIN = 10
DPI = 216  # a layout pixel is one point (1/72 inch), so this scales by 3
FONT_SCALE = 0.94  # Matplotlib's default font is wider than a browser's
HORIZONTAL_ALIGNMENT = {"start": "left", "middle": "center", "end": "right"}

# Keep text selectable, embed TrueType fonts (publishers reject Type 3), and be deterministic.
RC_PARAMS = {"svg.fonttype": "none", "pdf.fonttype": 42, "svg.hashsalt": "samefit"}
METADATA_WITHOUT_DATE = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def render_image_file(figure: Figure, file_format: str) -> bytes:
    width, height = WIDTH + 2 * MARGIN, figure.height + 2 * MARGIN
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = matplotlib.figure.Figure((width / 72, height / 72))
        axes = canvas.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        for z_order, shape in enumerate(figure.shapes):
            _draw_shape(axes, shape, z_order)
        axes.set(xlim=(-MARGIN, width - MARGIN), ylim=(height - MARGIN, -MARGIN))
        canvas.savefig(
            buffer, format=file_format, dpi=DPI, metadata=METADATA_WITHOUT_DATE[file_format]
        )
    return buffer.getvalue()


def _draw_shape(axes: Axes, shape: Shape, z_order: int) -> None:
    match shape:
        case Polyline(xs, ys, colour, width, dashed):
            axes.plot(xs, ys, "--" if dashed else "-", color=colour, lw=width, zorder=z_order)
        case Polygon(xs, ys, fill, edge):
            axes.fill(xs, ys, facecolor=fill, edgecolor=edge, zorder=z_order)
        case Dots(xs, ys, colour, radius, opacity):
            axes.plot(
                xs, ys, "o", color=colour, ms=2 * radius, mew=0, alpha=opacity, zorder=z_order
            )
        case Text(x, y, text, anchor, colour, size, is_vertical):
            axes.text(
                x,
                y,
                replace_control_characters(text),
                color=colour,
                size=size * FONT_SCALE,
                ha=HORIZONTAL_ALIGNMENT[anchor],
                va="center_baseline",
                rotation=90 if is_vertical else 0,
                rotation_mode="anchor",
                parse_math=False,
                zorder=z_order,
            )
        case Animation(x, y, width, height, frames, palette):
            image = to_rgba_array(list(palette))[np.asarray(frames[-1], int)]
            axes.imshow(image, extent=(x, x + width, y + height, y), aspect="auto", zorder=z_order)
