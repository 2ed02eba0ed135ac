import numpy as np
import pytest

from bench.data.problem import extract_features_and_target
from bench.data.read.load import load_table
from bench.data.split import make_split
from bench.data.table import ParserConfig
from bench.model.new_rows import read_feature_columns
from bench.options.data import ProblemOptions, ReadOptions, SplitOptions


class TableFiles:
    """Writes test content to a file, and runs the data pipeline on it up to a chosen stage."""

    def __init__(self, directory):
        self.directory = directory

    def load_table(self, content, name="table.csv", **options):
        path = self.directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        config = ParserConfig(
            **vars(_select_options(ReadOptions, options)),
            keep_strings=bool(options.get("categorical")),
        )
        return load_table(str(path), config)

    def make_problem(self, content, target="y", test=None, **options):
        table = self.load_table(content, **options)
        test_table = test and self.load_table(
            test, "test.csv", categorical=options.get("categorical")
        )
        problem_options = _select_options(ProblemOptions, options | {"target": target})
        return extract_features_and_target(table, problem_options, test_table)

    def make_split(self, content, fold=0, dtype="float64", **options):
        """Return the encoded arrays; by default all rows, in file order and unscaled."""
        split_options = _select_options(SplitOptions, {"test_size": 0, "scale": "none"} | options)
        return make_split(self.make_problem(content, **options), split_options, fold, dtype)

    def encode_column(self, cells, sep="\t", **options):
        """Return the first encoded feature of a column that contains `cells`."""
        rows = "".join(f"{cell}{sep}{7 * index}\n" for index, cell in enumerate(cells))
        return self.make_split(f"x{sep}y\n{rows}", **options).X_train[:, 0].tolist()


def _select_options(options_class, options):
    keys = options.keys() & options_class.__dataclass_fields__
    return options_class(**{key: options[key] for key in keys})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return TableFiles(tmp_path_factory.mktemp("tables"))


@pytest.fixture
def encode_rows():
    def encode_table(encoding, table):
        columns = read_feature_columns(table, encoding, lambda _: None)
        return encoding.build_matrix(columns, np.arange(table.row_count), "float64")

    return encode_table
