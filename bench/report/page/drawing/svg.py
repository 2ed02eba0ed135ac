"""Render a figure as inline SVG."""

import io
from base64 import b64encode
from collections.abc import Sequence
from html import escape

from backends import Array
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


def render_svg(figure: Figure) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {figure.height:.0f}" '
        f'role="img" aria-label="{escape(replace_control_characters(figure.title))}" '
        'stroke-linejoin="round" '
        f'font-family="system-ui,sans-serif">{"".join(map(_render_shape, figure.shapes))}</svg>'
    )


def _render_shape(shape: Shape) -> str:
    match shape:
        case Polyline(_, _, colour, width, dashed):
            dash = ' stroke-dasharray="4 4"' if dashed else ""
            paint = f'fill="none" stroke="{colour}" stroke-width="{width}"{dash}'
            return f'<polyline points="{_format_points(shape)}" {paint}/>'
        case Polygon(_, _, fill, edge):
            outline = f' stroke="{edge}"' if edge != "none" else ""
            return f'<polygon points="{_format_points(shape)}" fill="{fill}"{outline}/>'
        case Dots(xs, ys, colour, radius, opacity):
            # A zero-length line with a round cap is a dot, in a quarter of the bytes of <circle>.
            dots = dict.fromkeys(f"M{x:.0f} {y:.0f}h0" for x, y in zip(xs, ys, strict=True))
            paint = f'stroke="{colour}" stroke-width="{2 * radius:g}" opacity="{opacity}"'
            return f'<path d="{"".join(dots)}" {paint} stroke-linecap="round"/>'
        case Text(x, y, text, anchor, colour, size, is_vertical):
            rotation = f' transform="rotate(-90 {x:.1f} {y:.1f})"' if is_vertical else ""
            position = f'x="{x:.1f}" y="{y + 0.35 * size:.1f}" text-anchor="{anchor}"{rotation}'
            paint = f'fill="{colour}" font-size="{size:.3g}"'
            return (
                f"<text {position} {paint}>{escape(replace_control_characters(text))}</text>"
                if text
                else ""
            )
        case Animation(x, y, width, height, frames, palette):
            position = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
            return "".join(
                f'<image {position} preserveAspectRatio="none" '
                f'visibility="{"visible" if number == len(frames) else "hidden"}" '
                f'href="data:image/png;base64,{b64encode(_encode_png(frame, palette)).decode()}"/>'
                for number, frame in enumerate(frames, 1)
            )


def _format_points(shape: Polyline | Polygon) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(shape.x, shape.y, strict=True))


def _encode_png(pixels: Array, palette: Sequence[str]) -> bytes:
    from PIL import Image  # imported lazily: few pages have an animation

    image, buffer = Image.fromarray(pixels), io.BytesIO()
    image.putpalette(bytes.fromhex("".join(colour[1:] for colour in palette)))
    image.save(buffer, "PNG")
    return buffer.getvalue()
