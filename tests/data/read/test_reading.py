import csv
import gzip
import io
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.data import limits
from bench.data.read import files as files_module
from bench.data.read.load import load_table
from bench.errors import InputError
from bench.options.data import ReadOptions

NAMES = ["größe (m²)", "city", "sold on", "y"]
CLEAN = "a,b,y\n1.5,red,10\n2.5,blue,20\n4,red,35\n"

DATA_ROWS = st.lists(
    st.tuples(
        st.none() | st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
        st.sampled_from(["Köln", "New York", "Paris, Texas", "a;b", None]),
        st.dates(date(1990, 1, 1), date(2030, 1, 1)),
        st.integers(0, 10**6).map(float),
    ),
    max_size=12,
).map(
    # The fixed rows disambiguate the decimal mark and the date order.
    lambda rows: [
        (0.25, "Köln", date(2020, 1, 31), 1.5),
        *rows,
        (1234.5, "New York", date(2021, 6, 15), 2.25),
        (7.0, "Köln", date(2021, 6, 2), 3.75),
    ]
)


def make_csv(
    rows,
    sep=",",
    marks=(".", ""),
    missing_marker="",
    date_format="%Y-%m-%d",
    padding="",
    trailing_cells=(),
    quoting=0,
):
    def format_cell(cell):
        if isinstance(cell, float):
            cell = f"{cell:,.2f}".translate({ord("."): marks[0], ord(","): marks[1]})
        elif isinstance(cell, date):
            cell = cell.strftime(date_format)
        return padding + (missing_marker if cell is None else cell) + padding

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=sep, lineterminator="\n", quoting=quoting)
    writer.writerows([*map(format_cell, row), *trailing_cells] for row in [NAMES, *rows])
    return buffer.getvalue()


def make_zip(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def make_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def make_arff(rows):
    head = "% by hand\n@RELATION homes\n@attribute 'größe (m²)' real\n@attribute city string\n"
    head += "@attribute 'sold on' date\n@attribute y numeric\n\n@data\n% the rows\n"
    formatters = {type(None): lambda _: "?", str: repr, float: repr, date: str}
    return head + "".join(
        ",".join(formatters[type(cell)](cell) for cell in row) + "\n" for row in rows
    )


def assert_same_arrays(actual, expected):
    assert actual.encoding.feature_names == expected.encoding.feature_names
    np.testing.assert_array_equal(actual.X_train, expected.X_train)
    np.testing.assert_array_equal(actual.y_train, expected.y_train)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    rows=DATA_ROWS,
    style=st.fixed_dictionaries(
        {
            "sep": st.sampled_from(",;\t|"),
            "marks": st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", " ")]),
            "missing_marker": st.sampled_from(["", "?", "NA", " ", "null"]),
            "date_format": st.sampled_from(
                ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y"]
            ),
            "padding": st.sampled_from(["", " "]),
            "trailing_cells": st.sampled_from([(), ("",), ("", "")]),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
    ),
    title=st.sampled_from(["", "Homes sold\n\n", "# exported on Monday\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    compress=st.sampled_from(
        [bytes, gzip.compress, lambda data: make_zip({"a.csv": data, "._a": ""})]
    ),
)
def test_every_text_dialect_gives_the_same_arrays_as_the_clean_csv(
    files, rows, style, title, newline, encoding, compress
):
    content = (title + make_csv(rows, **style)).replace("\n", newline).encode(encoding)
    assert_same_arrays(files.make_split(compress(content)), files.make_split(make_csv(rows)))


@settings(derandomize=True, deadline=None, max_examples=15, database=None)
@given(rows=DATA_ROWS)
def test_other_formats_give_the_same_arrays_as_the_csv(files, rows):
    clean = files.make_split(make_csv(rows))
    assert_same_arrays(files.make_split(pd.DataFrame(rows, columns=NAMES).to_parquet()), clean)
    assert_same_arrays(
        files.make_split(make_workbook(homes=[["Homes sold"], [], NAMES, *rows])), clean
    )
    assert_same_arrays(files.make_split(make_arff(rows)), clean)
    assert_same_arrays(files.make_split(make_csv(rows, sep=" ", missing_marker="?")), clean)


@pytest.mark.parametrize(
    "content",
    [
        "a,b,y\n1.5,red,10,\n2.5,blue,20\n4,red,35\n",
        "a,b,y,\n1.5,red,10\n2.5,blue,20\n4,red,35\n",
        "a,b,y\n1.5,red,10,\n2.5,blue,20,\n4,red,35,\n",
        "sep=:\na:b:y\n1.5:red:10\n2.5:blue:20\n4:red:35",
        "Prices,,\nSource,a survey,\n,,\na,b,y\n1.5,red,10\n,,\n2.5,blue,20\n4,red,35\n,,\n",
        'a, b, y\n1.5, "red", 10\n2.5, "blue", 20\n4, "red", 35\n',
        '"a" "b" "y"\n"1" 1.5 "red" 10\n"2" 2.5 "blue" 20\n"3" 4 "red" 35\n',
        "# a b y\n 1.5   red\t10\n 2.5  blue\t20\n 4     red\t35\n",
        "a,b,y\n1.5,red,10\na,b,y\n2.5,blue,20\n4,red,35\n",
        CLEAN + "Total,,65\n",
        "Made on:,2024-01-31\n" + CLEAN,
        ",a,b,y\n0,1.5,red,10\n1,2.5,blue,20\n2,4,red,35\n",
    ],
)
def test_titles_padding_and_extra_rows_do_not_change_the_arrays(files, content):
    assert_same_arrays(files.make_split(content), files.make_split(CLEAN))


def test_a_row_of_units_is_skipped_with_a_note(files):
    table = files.load_table("a,y\nkg,EUR\n1.5,10\n2.5,20\n4,35\n")
    assert table.cells["a"].to_pylist() == [1.5, 2.5, 4]
    assert table.notes == ("Skipped header row 2. If it is data, pass --header-rows 1.",)


def test_a_file_without_a_header_keeps_its_first_row(files):
    arrays = files.make_split("1.5,red,10,\n2.5,blue,20,\n4,red,35,\n", target="-1")
    np.testing.assert_array_equal(arrays.X_train, files.make_split(CLEAN).X_train)
    assert files.load_table("a,x,p\nb,x,q\na,z,p\nb,z,q\n").row_count == 4


@pytest.mark.parametrize("header", ["0,1,2", "0,1,y", "name,2019,2020"])
def test_column_names_may_be_numbers(files, header):
    assert files.load_table(f"{header}\n0.5,1.5,2.5\n3.5,4.5,5.5\n").column_names == header.split(
        ","
    )


def test_an_ambiguous_header_raises_unless_header_is_set(files):
    content = "oops,5,3\n1,2,9\n4,8,6\n"
    with pytest.raises(InputError, match="--header yes or --header no"):
        files.load_table(content)
    assert files.load_table(content, header="no").row_count == 3
    assert files.load_table(content, header="yes").row_count == 2


def test_wrapped_records_are_joined(files):
    content = (
        "Some prose, of no width\n a  the first\n\n 1.5  red\n 10\n 2.5 blue\n 20\n 4 red\n 35"
    )
    assert_same_arrays(
        files.make_split(content, skip_rows=3, columns=("a", "b", "y")), files.make_split(CLEAN)
    )


def test_a_ragged_row_raises_with_its_line_number_or_is_dropped_with_a_note(files):
    content = 'a,b,y\n1.5,"two\nlines",10\n\n2.5,20\n4,red,35\n5,red,36\n'
    with pytest.raises(InputError, match=r"line 5: expected 3 cells, found 2 .* --bad-rows skip"):
        files.load_table(content)
    table = files.load_table(content, bad_rows="skip")
    assert table.row_count == 3
    assert table.notes == ("Dropped 1 row with the wrong number of cells, at line 5.",)


def test_an_unclosed_quote_raises_with_its_line_number(files):
    rows = [f"{i},{i * i},ok" for i in range(9)]
    rows[6] = '6,36,"ok'
    with pytest.raises(InputError, match="line 8: unclosed quote"):
        files.load_table("\n".join(["a,y,b", *rows]))


def test_spaces_may_separate_numbers_with_decimal_commas(files):
    assert files.make_split("1,5 2,5\n2,5 1,5\n7,25 3\n", target="-1").y_train.tolist() == [
        2.5,
        1.5,
        3,
    ]


def test_a_single_column_keeps_missing_values_and_decimal_commas(files):
    assert files.load_table("x\n\n1,5\n\n2,5\n\n").cells["x"].to_pylist() == [
        None,
        "1,5",
        None,
        "2,5",
    ]


def test_a_non_ascii_header_is_decoded_with_the_given_or_detected_encoding(files):
    assert files.load_table("価格,y\n1,2\n".encode("cp932"), encoding="cp932").column_names == [
        "価格",
        "y",
    ]
    assert (
        files.load_table("цена,город\n1,Москва\n2,Казань\n".encode("cp1251")).column_names[0]
        == "цена"
    )


def test_the_largest_sheet_is_read_unless_sheet_is_set(files):
    workbook = make_workbook(cover=[["k", "v"], [1, 2]], data=[["a", "y"], [1, 2], [3, 4]])
    assert files.load_table(workbook).column_names == ["a", "y"]
    assert files.load_table(workbook).notes == (
        "Read the sheet 'data'. Use --sheet to select another: cover.",
    )
    assert files.load_table(workbook, sheet="cover").column_names == ["k", "v"]
    with pytest.raises(InputError, match="Did you mean 'data'"):
        files.load_table(workbook, sheet="date")


def test_a_nominal_arff_attribute_is_categorical(files):
    arff = "@relation r\n@attribute a {1,2}\n@attribute y real\n@data\n1,0.5\n2,1.5\n1,4\n"
    assert files.make_split(arff).encoding.feature_names == ("a=1", "a=2")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", r"^table\.csv has no rows\.$"),
        ("a,b,y\n", r"^table\.csv has no data rows\.$"),
        ("a,a,y\n1,2,3\n", "2 columns named 'a'"),
        ('[{"a": 1}, {"a": 2}]', "contains JSON, XML or HTML"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not readable text"),
        (CLEAN.encode("utf-16-le"), "contains NUL bytes.* --encoding utf-16-le"),
        (gzip.compress(CLEAN.encode())[:-9], r"Cannot read .*table\.csv: Compressed file ended"),
        (b"PAR1 and no more", r"Cannot read table\.csv as Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "Cannot read the workbook"),
        (make_zip({"a.csv": CLEAN, "b.csv": CLEAN}), "a.csv and b.csv. Choose one with --sheet"),
        ("@relation r\n@attribute a real\n@data\n{0 1}\n", "is not a dense ARFF file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_raises_with_the_cause(files, content, message):
    with pytest.raises(InputError, match=message):
        files.load_table(content)


def test_too_few_column_names_are_rejected(files):
    with pytest.raises(InputError, match=r"--columns lists 2 names, but table\.csv has 3"):
        files.load_table(CLEAN, columns=("a", "b"))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lambda data: make_zip({"a.csv": data})])
def test_the_size_limit_applies_to_the_uncompressed_size(files, monkeypatch, compress):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(files_module, "_SINGLE_PASS_BYTES", 100)
    assert files.load_table(compress(b"a,y\n" + b"1,2\n" * 100)).row_count == 100
    with pytest.raises(InputError, match="exceeds the limit of 2 GiB"):
        files.load_table(compress(b"a,y\n" + b"1,2\n" * 1000))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("bostn", "Did you mean 'boston'"),
        ("no/such.csv", r"File not found: no/such\.csv"),
        (".", r"Cannot read \.: Is a directory"),
        ("synthetic:10", "Expected synthetic:ROWSxCOLUMNS"),
        ("synthetic:99999999999x5", "has 99,999,999,999 rows; the limit is 50,000,000"),
    ],
)
def test_an_invalid_source_is_rejected(source, message):
    with pytest.raises(InputError, match=message):
        load_table(source, ReadOptions())


def test_the_digest_depends_on_content_and_options_but_not_on_the_file_name(files):
    digest = files.load_table(CLEAN).digest
    assert files.load_table(CLEAN, "данные [2].v1.csv").digest == digest
    assert files.load_table(CLEAN.replace("35", "36")).digest != digest
    assert files.load_table(CLEAN, missing=("4",)).digest != digest
