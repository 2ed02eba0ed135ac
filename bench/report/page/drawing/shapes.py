"""A figure is a list of shapes, in pixels from the top left corner.

Doing the layout here renders a page in a tenth of Matplotlib's time, and lets the browser use its
own fonts. `svg` and `image_file` render the same shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from unicodedata import east_asian_width

from backends import Array
from bench.report.document import replace_control_characters

WIDTH = 420  # keeps FONT_SIZE text legible when a phone scales the figure down
FONT_SIZE = 12.5
FOREGROUND, MUTED, GRID, BACKGROUND = "#1c2430", "#5b6675", "#e4e8ed", "#ffffff"

Numbers = Sequence[float] | Array


@dataclass(frozen=True)
class Polyline:
    x: Numbers
    y: Numbers
    colour: str
    width: float = 1
    dashed: bool = False


@dataclass(frozen=True)
class Polygon:
    x: Numbers
    y: Numbers
    fill: str
    edge: str = "none"


@dataclass(frozen=True)
class Dots:
    x: Numbers
    y: Numbers
    colour: str
    radius: float
    opacity: float = 1


@dataclass(frozen=True)
class Text:
    """Text centred vertically on `y`. Vertical text reads from bottom to top."""

    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "start"
    colour: str = MUTED
    size: float = FONT_SIZE
    vertical: bool = False


@dataclass(frozen=True)
class Animation:
    """`frames` holds `palette` indices, as `[frame, row, column]`. Image files show the last."""

    x: float
    y: float
    width: float
    height: float
    frames: Array
    palette: Sequence[str]


Shape = Polyline | Polygon | Dots | Text | Animation


@dataclass(frozen=True)
class Figure:
    name: str
    """The suffix of the exported file's name, after the case or table name."""
    title: str
    caption: str
    height: float
    shapes: Sequence[Shape]
    epochs: Sequence[int] = ()
    """The epoch of each animation frame."""


def draw_rectangle(x: float, y: float, width: float, height: float, fill: str) -> Polygon:
    return Polygon([x, x + width, x + width, x], [y, y, y + height, y + height], fill)


def estimate_text_width(text: str, size: float = FONT_SIZE) -> float:
    """Return a high estimate of the width in pixels, since the browser chooses the font."""

    def estimate_ems(character: str) -> float:
        if east_asian_width(character) in "WF" or character in "MWmw@%…":
            return 1
        if character in " .,:-iljtfr()/":
            return 0.38
        return 0.64 if character.isdigit() else 0.62 if character.islower() else 0.78

    return size * sum(map(estimate_ems, text))


def truncate_to_width(text: str, max_width: float, size: float = FONT_SIZE) -> str:
    """Elide the middle of `text` to fit `max_width`: long names tend to differ at their ends."""
    text = replace_control_characters(text)
    if estimate_text_width(text[:200], size) <= max_width:
        return text
    end_lengths = range(min(len(text) // 2, 50), 0, -1)
    candidates = (f"{text[:n]}…{text[-n:]}" for n in end_lengths)
    return next((each for each in candidates if estimate_text_width(each, size) <= max_width), "…")
