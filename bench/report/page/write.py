"""Write a run's HTML page and, on request, each of its figures as a file."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.data.profile import Profile
from bench.errors import make_unknown_name_error
from bench.files import write_file_atomically
from bench.formatting import format_count
from bench.report.page.drawing.shapes import Figure
from bench.report.page.outline import Section, build_data_section, build_run_sections
from bench.report.page.render import render_page
from bench.results.run import StoredRun

FIGURE_FORMATS = ("png", "svg", "pdf")


def write_html_report(run: StoredRun, figures: str | None = None) -> Path:
    """Write `report.html` and return its path.

    If `figures` is one of `FIGURE_FORMATS`, also write each figure under `figures/`.
    """
    if figures is not None and figures not in FIGURE_FORMATS:
        raise make_unknown_name_error("figure format", figures, FIGURE_FORMATS)
    manifest, sections = run.manifest, build_run_sections(run)
    hardware = dict.fromkeys(record.environment.hardware for record in run.records)
    backends = {record.backend for record in run.records}
    metadata = [
        format_count(len(run.results), "case"),
        format_count(len(backends), "backend"),
        *hardware,
    ]
    page = render_page(manifest.name, [*metadata[:5], manifest.started[:10]], sections, "run.html")
    path = run.directory.write_file("report.html", page)
    if figures:
        # Imported lazily: importing Matplotlib takes longer than rendering the page.
        from bench.report.page.drawing.image_file import render_image_file

        for name, figure in _assign_file_names(sections):
            run.directory.write_file(
                f"figures/{name}.{figures}", render_image_file(figure, figures)
            )
    return path


def write_data_page(profile: Profile, path: Path) -> Path:
    return write_file_atomically(path, render_page(profile.name, [], [build_data_section(profile)]))


def _assign_file_names(sections: Sequence[Section]) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with a unique file name, without an extension."""
    name_counts: Counter[str] = Counter()
    for section in sections:
        prefix = f"data {section.title}" if section.kind == "data" else section.title
        for figure in section.figures:
            name = f"{_make_slug(prefix)}-{_make_slug(figure.name)}"
            name_counts[name] += 1
            yield name if name_counts[name] == 1 else f"{name}-{name_counts[name]}", figure


def _make_slug(text: str) -> str:
    """Return `text` as a slug of at most 100 bytes, so that two fit in one file name."""
    slug = "-".join(re.findall(r"[^\W_]+", text.casefold())) or "case"
    return slug.encode()[:100].decode(errors="ignore")
