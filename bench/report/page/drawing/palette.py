"""The Okabe-Ito colour-blind-safe palette, and the style of each backend and class."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

from backends.catalog import BUILTIN
from bench.report.page.drawing.shapes import BACKGROUND, Polygon

BLUE, SKY, GREEN, ORANGE = "#0072b2", "#56b4e9", "#009e73", "#e69f00"
RED, PINK, YELLOW, BLACK, GREY = "#d55e00", "#cc79a7", "#f0e442", "#222222", "#999999"
OLIVE = "#999933"  # for plug-ins: yellow, the only unused colour, is too faint for a line

CLASS_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, YELLOW, GREY, OLIVE)

# (vertex count, radius, rotation) of a circle, square, triangle and diamond of equal visual size.
MARKERS = ((16, 4.5, 0), (4, 5.6, 0.5), (3, 6, 0), (4, 5.8, 0))


@dataclass(frozen=True)
class Style:
    colour: str
    variant: int = 0
    hollow: bool = False
    dashed: bool = False

    def draw_marker(self, x: float, y: float) -> Polygon:
        vertex_count, radius, rotation = MARKERS[self.variant % len(MARKERS)]
        angles = (np.arange(vertex_count) + rotation) * 2 * np.pi / vertex_count
        outline = x + radius * np.sin(angles), y - radius * np.cos(angles)
        return Polygon(*outline, BACKGROUND if self.hollow else self.colour, self.colour)


def get_backend_style(label: str) -> Style:
    """Return the style of the backend `label`, which is the same in every run.

    A second copy, another install or a GPU run is hollow and dashed.
    """
    name, *suffixes = re.split(r"[@#]| on cuda", label.removesuffix(" on cpu"))
    framework = BUILTIN[name].framework if name in BUILTIN else None
    if framework is None:
        return Style(
            OLIVE, zlib.crc32(name.encode(errors="replace")), bool(suffixes), bool(suffixes)
        )
    variants = [
        other
        for other, entry in BUILTIN.items()
        if entry.framework and entry.framework.colour == framework.colour
    ]
    return Style(framework.colour, variants.index(name), bool(suffixes), bool(suffixes))


def get_class_style(class_index: int) -> Style:
    return Style(CLASS_COLOURS[class_index % len(CLASS_COLOURS)])


def interpolate_colour_from_white(colour: str, strength: float) -> str:
    """Interpolate between white (`strength` 0) and `colour` (`strength` 1)."""
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in channels).hex()
