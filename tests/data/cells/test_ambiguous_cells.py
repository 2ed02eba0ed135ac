"""A cell is either parsed to its intended value or rejected, and never silently misparsed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data.cells.parse import read_column
from bench.errors import InputError


def make_tsv(cells):
    return "x\ty\n" + "".join(f"{cell}\t{i * i % 17 + 0.5}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize("suffix", [" DR", " k", "K", "%", " kg", "°C"])
@pytest.mark.parametrize("period", [2, 3, 10, -10])
def test_numbers_with_inconsistent_suffixes_are_rejected(files, suffix, period):
    has_suffix = [(i % abs(period) == 0) == (period > 0) for i in range(90)]
    cells = [f"{1 + i % 45 / 4}{suffix if has_suffix[i] else ''}" for i in range(90)]
    with pytest.raises(InputError, match=r"column 'x' contains .*--categorical"):
        files.make_problem(make_tsv(cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["35%", "7 %", "0"], [0.35, 0.07, 0]),
        (["3 kg", "0", "5 kg"], [3, 0, 5]),
        (["$5", "12", "$7.5"], [5, 12, 7.5]),
        (["1 days 22:21:40", "0 days 00:00:01.5", "-1 days +23:00:00"], [166900, 1.5, -3600]),
        (["1 day, 2:00:00", "2:00:00", "36:15:00"], [93600, 7200, 130500]),
    ],
)
def test_units_and_durations_parse_as_in_a_spreadsheet(files, cells, values):
    assert files.encode_column(cells) == values


def test_a_typed_duration_keeps_fractional_seconds(files):
    frame = pd.DataFrame({"x": pd.to_timedelta([1538, 1460, None], "ms"), "y": [1.5, 2.5, 4]})
    assert files.make_split(frame.to_parquet()).X_train[:2, 0].tolist() == [1.538, 1.46]


@pytest.mark.parametrize(
    "strings",
    [
        ("AA", "Aa", "aa", "AB"),
        ("a", "A", "b"),
        ("3.1", "3.10", "3.2"),
        ("AaBb", "aaBB", "AABB", "O"),
    ],
)
def test_ambiguous_spellings_require_the_spellings_option(files, strings):
    content, options = make_tsv(strings * 8), {"categorical": ("x",)}
    with pytest.raises(InputError, match="--spellings merge or --spellings keep"):
        files.make_problem(content, **options)
    unmerged = files.make_split(content, spellings="keep", test=make_tsv(strings[::-1]), **options)
    assert unmerged.X_test.sum(axis=0).tolist() == [1] * len(strings)
    assert files.make_split(content, spellings="merge", **options).X_train.shape[1] < len(strings)


@pytest.mark.parametrize(
    "strings",
    [
        ("Yes", "yes", "YES", "No", "no", "NO", "maybe"),
        ("Y", "y", "N", "n"),
        ("Paris", "PARIS ", "paris.", "McLean", "MCLEAN"),
        ("1", "1.0", "2"),
    ],
)
def test_equivalent_spellings_merge_into_one_category(files, strings):
    levels = files.make_split(make_tsv(strings * 8), categorical=("x",)).X_train.shape[1]
    assert levels == len({string.lower().rstrip(" .0") for string in strings})


def test_a_missing_marker_that_resembles_the_other_labels_is_a_class(files):
    rows = "".join(f"{i % 7},{('Na', 'Ca', 'Mg', 'K')[i % 4]}\n" for i in range(40))
    split = files.make_split(f"x,y\n{rows}", test="x,y\n1,Na\n")
    assert split.encoding.labels[split.y_test[0]] == "Na"


def test_na_among_country_codes_is_a_category_but_an_ambiguous_class(files):
    codes = ("NA", "DE", "FR", "") * 8
    assert files.make_split(make_tsv(codes)).X_train.shape[1] == 4
    content = "x,y\n" + "".join(f"{i % 7},{code}\n" for i, code in enumerate(codes))
    with pytest.raises(InputError, match=r"--spellings keep for a class, or --missing NA"):
        files.make_problem(content)
    assert files.make_problem(content, spellings="keep").labels == ("DE", "FR", "NA")
    assert files.make_problem(content, missing=("NA",)).row_count == 16
    assert files.make_problem(content.replace("DE", "red").replace("FR", "blue")).row_count == 16


@given(st.integers(1900, 1960), st.integers(50, 95))
def test_two_digit_years_keep_their_order_or_require_first_year(files, first, span):
    years = range(first, first + span)
    content = make_tsv([f"15/06/{year % 100:02}" for year in years])
    try:
        split = files.make_split(content)
    except InputError as error:
        assert f"--first-year {first}" in str(error) or f"--first-year {first - 100}" in str(error)
        split = files.make_split(
            content, first_year=first, test=make_tsv([f"15/06/{first % 100:02}"])
        )
        assert split.X_test[0, 0] == split.X_train[0, 0]
    assert (np.diff(split.X_train[:, 0]) > 0).all()


@pytest.mark.parametrize(
    ("name", "cells", "option", "kind"),
    [
        ("salary", range(45000, 45400, 9), None, "number"),
        ("x", range(45000, 45400, 9), "yes", "date"),
        ("sold_on", range(45000, 45400, 9), None, "date"),
        ("sold_on", range(45000, 45400, 9), "no", "number"),
        ("date", [45000 + n / 24 for n in range(40)], None, "date"),
        ("due date", [45000.37 + n * 9 for n in range(40)], None, "number"),
        ("sales_to_date", range(30000, 50000, 500), None, "number"),
        ("date", range(15000, 75000, 1500), None, "number"),
    ],
)
def test_numbers_are_dates_only_if_the_name_and_the_values_suggest_it(
    files, name, cells, option, kind
):
    table = files.load_table(name + make_tsv(cells)[1:], serial_dates=option)
    assert read_column(table, name).require_unambiguous().kind == kind


@pytest.mark.parametrize(
    "strings",
    [
        ("1E1", "2E3", "10E0", "3E4"),
        ("1", "1-", "2", "2-", "2+"),
        ('"001"', '"010"', '"120"'),
        ("2010-11", "2011-12", "2012-13"),
        ("2008/09", "2009/10"),
    ],
)
def test_codes_that_resemble_numbers_or_dates_are_categories(files, strings):
    X = files.make_split(make_tsv(strings * 6), test=make_tsv(strings)).X_test
    assert X.shape == (len(strings), len(strings)) and (np.eye(len(strings)) == X @ X.T).all()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1E+03", "2.5E3", "1e3"], [1000, 2500, 1000]),
        (["120.50-", "7", "30-"], [-120.5, 7, -30]),
        ([" $-   ", " $1,130.90 ", "$(5.00)"], [0, 1130.9, -5]),
        (["- €", "12.5 €", "3 €"], [0, 12.5, 3]),
    ],
)
def test_numbers_that_resemble_codes_are_numbers(files, cells, values):
    assert files.encode_column(cells) == values


def test_a_fully_quoted_file_does_not_make_numbers_categorical(files):
    rows = "".join(f'"{hour:02}","{hour * 1.5}"\n' for hour in range(24))
    assert files.make_split(f'"x","y"\n{rows}').X_train[:, 0].tolist() == [*range(24)]


def test_mixed_time_formats_require_the_clock_option(files):
    cells = ["1:06:00", "19:33", "4:11"]
    with pytest.raises(InputError, match="--clock time or --clock duration"):
        files.encode_column(cells)
    assert files.encode_column(cells, clock="duration") == [3960, 1173, 251]
    assert files.encode_column(cells, clock="time") == pytest.approx([1.1, 19.55, 4 + 11 / 60])


def test_all_categories_are_encoded_up_to_max_categories(files):
    assert files.make_split(make_tsv([f"shop {n}" for n in range(140)] * 3)).X_train.shape[1] == 140
    high_cardinality = make_tsv([f"shop {n}" for n in range(1001)] * 3)
    with pytest.raises(InputError, match="--max-categories"):
        files.make_problem(high_cardinality)
    assert files.make_split(high_cardinality, max_categories=50).X_train.shape[1] == 50


def test_a_non_latin_identifier_is_dropped(files):
    rows = "".join(f"З{1000 + i},{i % 7},{i * 1.5}\n" for i in range(40))
    assert files.make_problem(f"заказ,x,y\n{rows}").drop_reasons == {"заказ": "identifier"}


@pytest.mark.parametrize(
    ("template", "sentinel"),
    [
        ("{}.25", "-99.99"),
        ("{}", "0"),
        ("2022-01-{:02}", "9999-12-31"),
        ("{:02}/01/2022", "01/01/1900"),
    ],
)
def test_a_repeated_outlier_is_reported_as_a_missing_sentinel(files, template, sentinel):
    cells = [sentinel if i % 20 == 0 else template.format(17 + i % 12) for i in range(100)]
    [warning] = files.make_problem(make_tsv(cells)).warnings
    assert warning == (
        f"{sentinel} is a repeated outlier in x. If it marks a missing value, pass "
        f"--missing={sentinel}."
    )
    assert files.make_problem(make_tsv(cells), missing=(sentinel,)).warnings == ()


def test_a_single_outlier_is_located_in_the_training_or_test_file(files):
    cells = [28 + i % 83 for i in range(9000)]
    [warning] = files.make_problem(make_tsv([*cells[:4001], 7250, *cells])).warnings
    assert warning.startswith("table.csv, line 4003: 7250 in x is an extreme outlier.")
    [warning] = files.make_problem(make_tsv(cells), test=make_tsv([30, 7250])).warnings
    assert warning.startswith("test.csv, line 3: 7250 in x is an extreme outlier.")


@pytest.mark.parametrize("distribution", ["normal", "exponential", "lognormal", "poisson"])
def test_the_tails_of_common_distributions_are_not_outliers(files, distribution):
    cells = getattr(np.random.default_rng(0), distribution)(size=3000).round(2)
    assert files.make_problem(make_tsv(cells)).warnings == ()


def test_minutes_and_seconds_are_durations(files):
    seconds = list(range(100, 2000, 90))
    assert files.encode_column([f"{s // 60}:{s % 60:02}" for s in seconds]) == seconds
    assert files.encode_column(["1:42.5", "1:39.25", "2:01.0"]) == [102.5, 99.25, 121]


def test_two_digit_years_far_in_the_future_require_first_year(files):
    with pytest.raises(InputError, match="--first-year 1920"):
        files.encode_column([f"25/03/{year}" for year in range(20, 40)])


@pytest.mark.parametrize("cell", ['"1,100"', "1.100"])
def test_commas_in_another_csv_column_do_not_determine_the_decimal_mark(files, cell):
    rows = "".join(
        f'{cell.replace("1", str(1 + i % 9), 1)},"{i % 4},2",{i * 7}\n' for i in range(30)
    )
    with pytest.raises(InputError, match="--decimal point or --decimal comma"):
        files.make_problem(f"x,tags,y\n{rows}", drop=("tags",))
    first = files.make_split(f"x,tags,y\n{rows}", drop=("tags",), decimal="point").X_train[0, 0]
    assert first == (1100 if "," in cell else 1.1)


def test_one_inconsistent_date_does_not_change_the_date_order_of_new_rows(files):
    training_content = make_tsv([f"{day}/03/2024" for day in range(10, 29)])

    def encode_first_date(*cells):
        return files.make_split(training_content, test=make_tsv(cells)).X_test[0, 0]

    with pytest.raises(InputError, match="--date-order dmy or --date-order mdy"):
        encode_first_date("03/04/2024", "04/13/2024")
    assert encode_first_date("03/04/2024", "13/04/2024") == encode_first_date("2024-04-03")
    assert encode_first_date("04/13/2024") == encode_first_date("2024-04-13")
    assert encode_first_date(
        "03/04/2024", "04/13/2024", "04/14/2024", "4/30/2024"
    ) == encode_first_date("2024-03-04")


@pytest.mark.parametrize(
    "cells", [("Yes", ""), ("Yes", "None"), ("1", ""), ("TRUE", ""), ("Y", "")]
)
def test_a_checkbox_is_a_feature(files, cells):
    X = files.make_split(make_tsv(cells * 10), test=make_tsv(cells)).X_test
    assert sorted(X.tolist()) == [[0, 1], [1, 0]]


@pytest.mark.parametrize("labels", [("N", "Y"), ("f", "t"), ("No", "Yes")])
def test_yes_is_the_positive_class_even_if_it_is_the_majority(files, labels):
    rows = "".join(f"{i % 7},{labels[i % 4 > 0]}\n" for i in range(40))
    assert files.make_problem(f"x,y\n{rows}").labels == labels


def test_numbers_with_leading_zeros_produce_a_warning(files):
    [warning] = files.make_problem(make_tsv(["02134", "94110", "60614", "30301"] * 9)).warnings
    assert warning == (
        "Numbers in x have leading zeros, like postcodes. If they are codes, pass --categorical x."
    )
    assert (
        files.make_problem(make_tsv([f"{month:02}" for month in range(1, 13)] * 3)).warnings == ()
    )
