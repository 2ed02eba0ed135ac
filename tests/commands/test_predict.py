from pathlib import Path

import pandas as pd
import pytest

import bench
from bench.commands.predict import check_output_file

MODEL = Path(__file__).parents[1] / "fixtures/model-format-1.npz"


def test_out_with_the_suffix_of_another_format_writes_nothing(cli, work_directory):
    process = cli("predict --row LSTAT=2 --out x.xlsx", MODEL, status=2)
    assert process.stderr == (
        "Error: --out x.xlsx ends in .xlsx, but predict writes only CSV. "
        "Use a name that ends in .csv.\n"
    )
    assert list(work_directory.iterdir()) == []


@pytest.mark.parametrize("name", ["x.parquet", "x.json", "x.tsv", "X.XLSX", "x.csv.gz"])
def test_suffixes_of_other_formats_are_rejected(work_directory, name):
    with pytest.raises(bench.InputError, match="predict writes only CSV"):
        check_output_file(Path(name), input_files=[])


@pytest.mark.parametrize("name", ["x.CSV", "x.txt", "x", "x.2027-01-08", "x.json.csv", "/dev/null"])
def test_suffixes_that_name_no_other_format_are_accepted(work_directory, name):
    check_output_file(Path(name), input_files=[])


def test_out_receives_the_predictions_as_csv(cli):
    cli("predict --row LSTAT=2 --out x.csv", MODEL)
    expected = bench.predict(MODEL, {"LSTAT": 2})
    pd.testing.assert_frame_equal(pd.read_csv("x.csv"), expected, check_dtype=False)
