"""The built-in data sets. This module imports no third-party library, so listing them is fast."""

import re
from dataclasses import dataclass
from pathlib import Path

SYNTHETIC_NAME_TEMPLATE = "synthetic:ROWSxCOLUMNS"


@dataclass(frozen=True)
class BuiltinDataset:
    summary: str
    target: str


BUILTIN_DATASETS = {
    "boston": BuiltinDataset("House prices in 506 Boston census tracts; regression", "MEDV"),
    "pima": BuiltinDataset("Signs of diabetes in 768 Pima women; two classes", "test"),
    "birth-life": BuiltinDataset(
        "Life expectancy from fertility in 185 countries", "life_expectancy"
    ),
    "diamonds": BuiltinDataset("Prices of 53,940 diamonds, with categories; regression", "price"),
    "ten-points": BuiltinDataset("Ten points in a plane; two classes", "class"),
    "digits": BuiltinDataset("1,797 handwritten digits of 8 x 8 pixels; ten classes", "digit"),
    "breast-cancer": BuiltinDataset("Cell nuclei from 569 breast masses; two classes", "diagnosis"),
    SYNTHETIC_NAME_TEMPLATE: BuiltinDataset(
        "A seeded non-linear signal of any size; add :K for K classes", "y"
    ),
}


def get_builtin_dataset_path(name: str) -> Path:
    """Return the path of the data set's CSV file, in an installed wheel or in a checkout."""
    package_directory = Path(__file__).parents[1]
    directory = package_directory / "tables"
    if not directory.is_dir():
        directory = package_directory.parents[1] / "datasets"
    return directory / f"{name}.csv"


def read_dataset_caveats(name: str) -> tuple[str, ...]:
    """Return the items under "Caveats" in the data set's card, without Markdown syntax."""
    section = (
        get_builtin_dataset_path(name)
        .with_suffix(".md")
        .read_text("utf-8")
        .partition("## Caveats")[2]
    )
    plain_text = re.sub(r"\]\([^)]*\)|[`\[]|\*\*", "", section)
    return tuple(" ".join(item.split()) for item in plain_text.split("\n- ") if item.strip())
