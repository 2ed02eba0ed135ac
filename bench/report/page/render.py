"""Render sections as HTML, within a size that fits an email attachment."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bench.report.document import replace_control_characters
from bench.report.page.drawing.palette import get_backend_style
from bench.report.page.drawing.svg import render_svg
from bench.report.page.outline import Section

MAX_SECTIONS_BYTES = 1_850_000  # keeps the whole page under 2 MB
MAX_TEXT_LENGTH = 2000

# Section kinds, most important first. Sections over the size limit are dropped from the end.
SECTION_PRIORITY = ("run", "answer", "case", "data")


def render_page(
    title: str, metadata: Sequence[str], sections: Sequence[Section], template: str = "page.html"
) -> bytes:
    environment = _get_template_environment()
    remaining_bytes, rendered = MAX_SECTIONS_BYTES, {}
    for index, section in sorted(
        enumerate(sections), key=lambda s: SECTION_PRIORITY.index(s[1].kind)
    ):
        html = environment.get_template("section.html").render(section=section, index=index)
        if (size := len(_encode_html_as_utf8(html))) <= remaining_bytes:
            remaining_bytes -= size
            rendered[index] = section, Markup(html)
    ordered = [(index, *rendered[index]) for index in sorted(rendered)]
    page = environment.get_template(template)
    dropped_count = len(sections) - len(rendered)
    return _encode_html_as_utf8(
        page.render(title=title, metadata=metadata, sections=ordered, dropped_count=dropped_count)
    )


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["svg"] = lambda figure: Markup(render_svg(figure))
    environment.filters["type_name"] = lambda part: type(part).__name__
    environment.filters["colour"] = lambda backend: get_backend_style(backend).colour
    return environment


def _sanitize_text(value: Any) -> Any:
    """Truncate a string to `MAX_TEXT_LENGTH` and make it printable. Return other values as is."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return replace_control_characters(
        value if len(value) <= MAX_TEXT_LENGTH else value[:MAX_TEXT_LENGTH] + "…"
    )


def _encode_html_as_utf8(html: str) -> bytes:
    return html.encode(errors="replace")  # a file name need not be valid Unicode
