"""Titles, footnotes and totals are not read as data, and every format gives the same arrays."""

import bz2
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data.read.load import load_table
from bench.data.table import ParserConfig
from bench.errors import InputError
from bench.options.data import ReadOptions

ROWS = [(f"town {n % 3}", 40 + n * 7 % 23, 100.5 + n * n % 31) for n in range(30)]
BODY = "".join(f"{town},{a},{y}\n" for town, a, y in ROWS)
CLEAN = f"town,a,y\n{BODY}"
FRAME = pd.DataFrame(ROWS, columns=["town", "a", "y"])
SUMS, MEANS = (
    f"{each.a:g},{each.y:.2f}\n" for each in (FRAME[["a", "y"]].sum(), FRAME[["a", "y"]].mean())
)


def make_workbook(hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def make_feather(frame):
    frame.to_feather(buffer := io.BytesIO())
    return buffer.getvalue()


ARFF = "@relation r\n@attribute town string\n@attribute a real\n@attribute y real\n@data\n"
VARIANTS = {
    "totals in any language": f"{CLEAN}합계,{SUMS}",
    "totals without a label": f"{CLEAN},{SUMS}",
    "totals and means": f"{CLEAN}Razem,{SUMS}Średnia,{MEANS}",
    "totals on top": f"town,a,y\nWorld,{SUMS}{BODY}",
    "a source line": f"{CLEAN}\nSource: made up\n",
    "a count under a date": f"{CLEAN}\nGenerated on 2024-03-01\nRows:,30\n",
    "a padded legend": f"{CLEAN},,\nSpecial value,,\n:,not available,\n",
    "comments": f"# Readings\n# taken at noon, and checked, by staff, weekly\n#\n{CLEAN}",
    "a second header": f"town,a,y\nResponse,Response,Response\n{BODY}",
    "notes in the margin": "town,a,y,\n" + BODY.replace("\n", ",\n").replace(",\n", ",check\n", 1),
    "bzip2 -1": bz2.compress(CLEAN.encode(), 1),
    "Feather": make_feather(FRAME),
    "JSON Lines": FRAME.to_json(orient="records", lines=True),
    "ARFF with tabs": ARFF + "".join(f"'{t}'\t{a}\t{y} % a note, too\n" for t, a, y in ROWS),
    "a hidden sheet": make_workbook(["old"], old=[[1] * 9] * 99, new=[list(FRAME), *ROWS]),
    "a legend": make_workbook(
        data=[list(FRAME), *ROWS, [], ["Special value"], [":", "not available"]]
    ),
}


def assert_matches_clean_csv(files, arrays):
    clean = files.make_split(CLEAN)
    assert arrays.encoding.feature_names == clean.encoding.feature_names
    np.testing.assert_array_equal(arrays.X_train, clean.X_train)
    np.testing.assert_array_equal(arrays.y_train, clean.y_train)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_gives_the_same_arrays_as_the_clean_csv(files, variant):
    assert_matches_clean_csv(files, files.make_split(VARIANTS[variant]))


@pytest.mark.parametrize(
    "content", [f"{CLEAN}n,30,\nas of,2024,1\n", make_workbook(a=[list(FRAME), *ROWS, [1], [2]])]
)
def test_skip_footer_drops_the_last_rows(files, content):
    assert_matches_clean_csv(files, files.make_split(content, skip_footer=2))


def test_a_partitioned_parquet_directory_loads_as_one_table(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["town"])
    table = load_table(tmp_path, ReadOptions())
    assert (table.row_count, sorted(table.column_names)) == (30, ["a", "town", "y"])


@given(st.lists(st.integers(1, 10**6), min_size=6, max_size=30), st.integers(1, 10**7))
def test_a_large_last_row_is_data_unless_it_is_the_sum(files, values, last):
    content = "x,y\n" + "".join(
        f"{value},{index}.5\n" for index, value in enumerate([*values, last])
    )
    if last != sum(values) and 2 * max(*values, last) != sum(values) + last:
        assert files.load_table(content).row_count == len(values) + 1


def test_a_header_missing_one_name_raises_unless_written_by_r(files):
    content = "a,y\n" + "".join(f"town {n},{n % 7},{n}\n" for n in range(9))
    with pytest.raises(InputError, match=r"3 columns but only 2 names: a and y\. .*--columns"):
        files.load_table(content)
    assert files.load_table(content, columns=("town", "a", "y")).row_count == 9
    r_output = '"a" "y"\n' + "".join(f'"town {n}" {n % 7} {n}\n' for n in range(9))
    assert files.load_table(r_output).column_names == ["unnamed 0", "a", "y"]


def test_years_above_integer_columns_are_a_header(files):
    rows = "".join(f"Land {n},{n * 9},{n * 7},{n * 5}\n" for n in range(9))
    table = files.load_table(f"Country,2007,2008,2009\n{rows}")
    assert (table.column_names, table.row_count) == (["Country", "2007", "2008", "2009"], 9)


def test_comments_above_a_headerless_table_are_skipped(files):
    rows = "".join(f"  {n}.5  {n % 4}  {n * n}\n" for n in range(9))
    assert (
        files.load_table(
            f"# Readings\n# at noon, by staff\n# -99 means no reading\n{rows}"
        ).row_count
        == 9
    )


def test_libsvm_rows_are_read_as_dense_features(files):
    arrays = files.make_split("1 1:0 2:1.5\n-1 1:-0.5 2:3\n1 2:7\n-1 1:2\n", target="0")
    assert arrays.X_train.tolist() == [[0, 1.5], [-0.5, 3], [0, 7], [2, 0]]


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("utf-8", ["Łódź", "Kraków", "Gdańsk"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"]),
        ("cp932", ["東京", "大阪", "名古屋"]),
        ("cp949", ["서울", "부산", "대구"]),
        ("cp1251", ["Москва", "Казань", "Пермь"]),
    ],
)
def test_the_encoding_is_detected(files, encoding, cities):
    content = "x,y\n" + "".join(f"{n}.5,{cities[n % 3]}\n" for n in range(90))
    assert sorted(files.make_problem(content.encode(encoding)).labels) == sorted(cities)


@pytest.mark.parametrize(
    ("encoding", "name", "category"),
    [("cp1252", "größe (m²)", "Köln"), ("cp932", "ポイント", "スポーツ")],  # ポ is 0x83 and |
)
def test_the_encoding_of_a_pipe_separated_file_is_detected(files, encoding, name, category):
    rows = f"0.25|{category}|2020-01-31|1.50\n7.00|{category}|2021-06-02|3.75\n"
    table = files.load_table(f"{name}|city|sold on|y\n{rows}".encode(encoding))
    assert table.column_names[0] == name
    assert table.cells["city"].to_pylist() == [category, category]


def test_one_non_ascii_character_late_in_a_file_determines_its_encoding(files):
    content = "x,y\n" + "1.5,warm\n" * 30_000 + "2.5,20°\n"
    assert files.load_table(content.encode("cp1252")).get_cell_text("y", 30_000) == "20°"


@pytest.mark.parametrize(
    ("encoding", "category"), [("cp1252", "Mañana"), ("cp1251", "Ж"), ("cp932", "男")]
)
def test_a_models_categories_determine_the_encoding_of_one_row(tmp_path, encoding, category):
    path = tmp_path / "row.csv"
    path.write_text(f"x,group\n1.5,{category}\n", encoding)
    table = load_table(path, ParserConfig(known_strings=(category,)))
    assert table.cells["group"].to_pylist() == [category]


def test_a_very_long_quoted_cell_is_not_an_unclosed_quote(files):
    assert files.load_table(f'a,y\n"{"long " * 40_000}",1\nshort,2\n').row_count == 2


@pytest.mark.parametrize(
    ("content", "row_count"),
    [
        ("n,y\n" + "0,1.5\n" * 8 + "1,2.5\n0,3\n" * 3 + "3,2\n", 15),  # 3 = 1 + 1 + 1
        (f"{CLEAN}Average,50,120\n", 31),
        (f"{CLEAN}\nSee\x0cthe\u2028notes\n", 30),
        ("y\n1\n2\n3\n\nNA\n", 5),
    ],
)
def test_trailing_data_rows_are_kept(files, content, row_count):
    assert files.load_table(content).row_count == row_count


def test_features_absent_from_a_libsvm_row_are_zero(files, encode_rows):
    encoding = files.make_split("1 1:4 3:1.5\n-1 1:-0.5 2:3\n1 2:7\n-1 1:2\n", target="0").encoding
    assert encode_rows(encoding, files.load_table("1 2:6")).tolist() == [[0, 6, 0]]


@pytest.mark.parametrize("grand_total", ["", f"Grand Total,{SUMS}", f"합계,{SUMS}"])
def test_subtotals_are_dropped(files, grand_total):
    blocks = [FRAME[:12], FRAME[12:13], FRAME[13:]]
    body = "".join(
        f"{block.to_csv(index=False, header=False)}Razem,{block.a.sum()},{block.y.sum()}\n"
        for block in blocks
    )
    assert (
        files.make_split(f"town,a,y\n{body}{grand_total}").truth_train.tolist() == FRAME.y.tolist()
    )


@given(st.integers(0, 999), st.sampled_from([2, 3, 10]), st.integers(30, 200))
def test_small_integers_are_never_detected_as_sums(files, seed, high, row_count):
    counts = np.random.default_rng(seed).integers(high, size=(row_count, 6))
    assert (
        files.load_table(pd.DataFrame(counts).add_prefix("n").to_csv(index=False)).row_count
        == row_count
    )


@pytest.mark.parametrize("offset", [0, 2])
def test_a_merged_xlsx_cell_fills_each_row_that_it_spans(files, offset):
    grouped = FRAME.sort_values("town")
    grouped.set_index(["town", "a"]).to_excel(
        buffer := io.BytesIO(), startrow=offset, startcol=offset
    )
    assert files.load_table(buffer.getvalue()).cells["town"].to_pylist() == grouped.town.tolist()


def test_a_merged_ods_cell_fills_each_row_that_it_spans(files):
    def make_row(*cells, repeats=1):
        margin = '<table:table-cell table:number-columns-repeated="2"/>'
        opening = f'<table:table-row table:number-rows-repeated="{repeats}">'
        return f"{opening}{margin}{''.join(cells)}</table:table-row>"

    def make_cell(text, row_span=1):
        attributes = f'office:value-type="string" table:number-rows-spanned="{row_span}"'
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [
        make_row(repeats=2),
        make_row(make_cell("town"), make_cell("y")),
        make_row(make_cell("Bern", 3), make_cell(1)),
        make_row(covered, make_cell(2), repeats=2),
        make_row(make_cell("Rome", 2), make_cell(9)),
        make_row(covered, make_cell(4)),
    ]
    sheets = {"notes": make_row(make_cell("see", 9)), "sales": "".join(rows)}
    body = "".join(f'<table:table table:name="{k}">{v}</table:table>' for k, v in sheets.items())
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        workbook.writestr("content.xml", f"<office:body {namespaces}>{body}</office:body>")
    assert (
        files.load_table(buffer.getvalue()).cells["town"].to_pylist() == ["Bern"] * 3 + ["Rome"] * 2
    )


def test_a_target_with_a_reordered_index_is_rejected():
    with pytest.raises(InputError, match="same index labels in different orders"):
        load_table(FRAME[["a"]], ReadOptions(), FRAME.y[::-1])
