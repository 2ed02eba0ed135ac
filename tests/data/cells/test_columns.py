import numpy as np
import pandas as pd
import pytest

from bench.data.cells.parse import read_column
from bench.data.read.load import load_table
from bench.errors import InputError
from bench.options.data import ReadOptions


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "-0.5"], [1234.5, 12, -0.5]),
        (["1.234,5", "12", "-0,5"], [1234.5, 12, -0.5]),
        (["1 234 567", "1'000", "1,23,456"], [1234567, 1000, 123456]),
        (["1.234", "2.500", "7"], [1.234, 2.5, 7]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12 %", "7%", "0.5%"], [0.12, 0.07, 0.005]),
        (["3 kg", "4.5 kg", "5 kg"], [3, 4.5, 5]),
        (["−5", "6-", "1E3"], [-5, -6, 1000]),
        (["TRUE", "false", "True"], [1, 0, 1]),
        (["2", "-", "#DIV/0!", "None", "4"], [2, 3, 3, 3, 4]),
    ],
)
def test_formatted_numbers_are_parsed(files, cells, values):
    assert files.encode_column(cells) == values


@pytest.mark.parametrize(("cells", "sep"), [(["1,234", "2,500"], "\t"), (["1.234", "2.500"], ";")])
def test_an_ambiguous_number_requires_the_decimal_option(files, cells, sep):
    with pytest.raises(InputError, match=r"line 2: .* --decimal point or --decimal comma"):
        files.encode_column(cells, sep)
    parsed = {files.encode_column(cells, sep, decimal=mark)[0] for mark in ("point", "comma")}
    assert parsed == {1.234, 1234}


def test_other_columns_determine_the_decimal_mark(files):
    assert files.make_split("x;y\n1.234;0,5\n2.500;1,5\n3;2,5\n").X_train[0, 0] == 1234


def test_text_among_numbers_requires_missing_or_categorical(files):
    cells = ["1.5", "2.5", "oops", "5"]
    with pytest.raises(InputError, match=r"line 4: column 'x' contains 'oops' .* --missing"):
        files.encode_column(cells)
    assert files.encode_column(cells, missing=("oops",)) == [1.5, 2.5, 3, 5]
    assert files.encode_column(cells, categorical=("x",)) == [1, 0, 0, 0]


def test_text_at_the_end_of_a_long_numeric_column_is_rejected(files):
    with pytest.raises(InputError, match="line 60002: column 'x' contains 'oops'"):
        files.encode_column([*(f"{i}.5" for i in range(60_000)), "oops"])


def test_ordinal_levels_with_text_are_categorical_with_a_notice(files):
    problem = files.make_problem("x,y\n" + "1,0.5\n2,1.5\n3+,2.5\n" * 3)
    assert problem.summary[-1] == (
        "table.csv, line 4: column 'x' contains '3+' among numbers, so it is categorical."
    )


def test_a_missing_sentinel_matches_any_format_of_its_number(files):
    assert files.encode_column(["2", "-200,0", "4,0", "-200"], ";", missing=("-200",)) == [
        2,
        3,
        4,
        3,
    ]


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e200"])
def test_the_missing_option_suggested_for_an_infinite_value_works(files, cell):
    with pytest.raises(InputError, match=r"line 3: .* --missing=") as raised:
        files.encode_column(["2", cell, "4"])
    sentinel = str(raised.value).partition("--missing=")[2].partition(",")[0]
    assert files.encode_column(["2", cell, "4"], missing=(sentinel,)) == [2, 3, 4]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T15:30:00Z",
        "2024-01-31 15:30",
        "2024-01-31T21:00:00+05:30",
        "2024/1/31 10:30:00 -0500",
        "31.01.2024 15.30.00",
        "1/31/24 3:30 PM",
        "31-Jan-24 15:30",
        "Wed, January 31st, 2024 15:30",
    ],
)
def test_every_datetime_format_parses_to_the_same_timestamp(files, cell):
    column = read_column(files.load_table(f"x\ty\n{cell}\t1\n"), "x")
    assert (column.kind, column.values[0]) == ("date", 1706715000)


def test_an_ambiguous_date_requires_the_date_order_option(files):
    cells = ["01/02/1970", "03/01/1970"]
    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        files.encode_column(cells)
    assert files.encode_column(cells, date_order="dmy") == [31, 2]
    assert files.encode_column(cells, date_order="mdy") == [1, 59]


def test_a_nonexistent_date_is_rejected(files):
    with pytest.raises(InputError, match=r"line 3: .* '2023-02-30' among dates"):
        files.encode_column(["2023-02-27", "2023-02-30", "2023-03-01"])


@pytest.mark.parametrize("cells", [["18:00", "6:30"], ["18.00.00", "06.30.00"]])
def test_a_time_of_day_is_encoded_as_hours(files, cells):
    assert files.encode_column(cells) == [18, 6.5]


def test_integer_identifiers_beyond_float_precision_stay_distinct(files):
    table = files.load_table("x,y\n12345678901234567890,1\n12345678901234567891,2\n")
    assert len(read_column(table, "x", "category").levels) == 2


def test_dataframe_dtypes_convert_to_the_expected_values():
    frame = pd.DataFrame(
        {
            "single": np.float32([0.1, 0.2]),
            "nullable": pd.array([1, None], "Int64"),
            "flag": [True, False],
            "mixed": [1, "2"],
            "duration": pd.to_timedelta([1, 2], "m"),
            "timestamp": pd.to_datetime([0, 60], unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "grade": pd.Categorical([7, 9]),
            "lists": [[1], [2]],
        }
    )
    table = load_table(frame, ReadOptions())
    columns = [read_column(table, name) for name in table.column_names]
    np.testing.assert_array_equal(
        [column.values for column in columns],
        [[0.1, 0.2], [1, np.nan], [1, 0], [1, 2], [60, 120], [0, 60], [0, 1]],
    )
    assert table.notes == ("Dropped (nested or binary type): lists.",)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_prices_in_euros_are_numbers_in_any_encoding(files, encoding):
    prices = [round(100 + 7.13 * i, 2) for i in range(300)]
    text = "x,y\n" + "".join(f"€{price},{i * 1.5}\n" for i, price in enumerate(prices))
    assert files.make_split(text.encode(encoding)).X_train[:, 0].tolist() == prices


@pytest.mark.parametrize(
    "templates", [("<{}", "{}"), ("{} g", "0.{} kg"), ("{}K", "{}M"), ("{}:77",)]
)
def test_unparsable_measurements_are_not_treated_as_identifiers(files, templates):
    rows = "".join(
        f"{templates[i % len(templates)].format(100 + i)},{i % 7},{i}\n" for i in range(60)
    )
    with pytest.raises(InputError, match=r"line \d+: column 'x' contains"):
        files.make_problem("x,z,y\n" + rows)


def test_two_digit_years_default_to_the_past(files):
    assert files.encode_column(["31/01/68", "31/01/69", "31/01/70"]) == [-701, -335, 30]


@pytest.mark.parametrize("dates", [("20240131", "20231201"), ("45322", "45261")])
def test_compact_and_serial_dates_are_encoded_like_iso_dates(files, dates):
    def encode_dates(first, second):
        text = f"sale date,y\n{first},1.5\n{second},2.5\n{first},4\n"
        split = files.make_split(text, test=text)
        return split.X_train.tolist(), split.X_test.tolist()

    assert encode_dates(*dates) == encode_dates("2024-01-31", "2023-12-01")


def test_numbers_in_the_date_range_stay_numeric_without_other_evidence(files):
    assert files.encode_column([20240131, 20240199, 20240001]) == [20240131, 20240199, 20240001]
    assert files.encode_column([45322, 45261, 45000]) == [45322, 45261, 45000]
