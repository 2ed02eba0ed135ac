"""Regenerate `results/published/` and `docs/figures/`: `make publish`."""

import re
import shutil
import sys
from pathlib import Path

import bench
from benchmarks.harness import SAMEFIT, make_temp_directory, measure_command

ROOT = Path(__file__).parents[1]
FIGURES_DIRECTORY = ROOT / "docs" / "figures"
SUITES = ("quick", "tutorials", "speed", "scaling", "prediction", "paper")


def publish_suite(suite: str, figure_names: set[str]) -> None:
    run_directory, output_directory = make_temp_directory(), ROOT / "results" / "published" / suite
    cost = measure_command(*SAMEFIT, "run", suite, "--out", run_directory)
    print(f"{suite}: {cost.seconds:.0f} s", flush=True)
    output_directory.mkdir(parents=True, exist_ok=True)
    for name in ("results.csv", "results.md"):
        shutil.copy(run_directory / name, output_directory)
    bench.load(run_directory).write_report(figures="png")
    for figure in (run_directory / "figures").iterdir():
        if figure.name in figure_names:
            shutil.copy(figure, FIGURES_DIRECTORY)


if __name__ == "__main__":
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    FIGURES_DIRECTORY.mkdir(exist_ok=True)
    linked_figures = set(re.findall(r"figures/([\w-]+\.png)\)", pages))
    for suite in sys.argv[1:] or SUITES:
        publish_suite(suite, linked_figures)
