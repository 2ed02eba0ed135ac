"""A row is dropped as a summary only if its values match statistics of the data rows."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.errors import InputError

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": RNG.integers(10, 900, 24), "y": RNG.uniform(5, 80, 24).round(1)})
FRAME = NUMBERS.set_axis([f"shop {n % 5}" for n in range(24)]).rename_axis("shop")
CLEAN = FRAME.to_csv()
TOTAL_A, TOTAL_Y = FRAME.a.sum(), round(FRAME.y.sum(), 1)


def format_summary_rows(**labels):
    return FRAME.agg([*labels]).set_axis([*labels.values()]).round(1).to_csv(header=False)


@pytest.mark.parametrize(
    "footer",
    [
        format_summary_rows(mean="Mean", median="Median", std="Std dev"),
        format_summary_rows(sum="TOTAL:", mean="Average", max="Max", count="Count"),
        format_summary_rows(sum="Yhteensä", min="Pienin", mean="Keskiarvo"),
        format_summary_rows(mean="Overall average"),
        f"Total,,{TOTAL_Y}\n",
        f"All,{TOTAL_A},{FRAME.y.mean():.2f}\n",
    ],
)
def test_matching_summary_rows_are_dropped_unless_the_option_is_keep(files, footer):
    assert files.make_split(CLEAN + footer).truth_train.tolist() == FRAME.y.tolist()
    assert files.load_table(CLEAN + footer, summary_rows="keep").row_count == 24 + footer.count(
        "\n"
    )


def test_a_summary_of_a_single_numeric_column_requires_a_label(files):
    content = FRAME[["y"]].to_csv()
    assert files.load_table(f"{content}Mean,{FRAME.y.mean():.2f}\n").row_count == 24
    with pytest.raises(InputError, match=r"line 26: cannot tell whether this row is data or a sum"):
        files.load_table(f"{content}shop 9,{TOTAL_Y}\n")


@pytest.mark.parametrize(
    "content",
    [
        f"{CLEAN}Average,100,20.5\n",
        f"{CLEAN}Total Wine,100,20.5\n",
        "name,a,y\n" + "".join(f"P{n},{n % 2},{n % 5}\n" for n in range(24)) + "Max,1,4\n",
        f"{CLEAN}Average,{FRAME.a.mean():.0f},20.5\n",
        f"{CLEAN}Max,{FRAME.a.max()},20.5\n",
        f"{CLEAN}shop 9,{TOTAL_A},20.5\n",
        CLEAN.replace("y\n", f"y\nshop 9,{TOTAL_A},20.5\n"),
    ],
)
def test_a_label_or_a_single_matching_column_does_not_drop_a_row(files, content):
    assert files.load_table(content).row_count == 25


@pytest.mark.parametrize(
    "footer",
    [
        "Total,99999,9999.5\n",
        "Mean,400,40.5\n",
        f"Total,{TOTAL_A},1.5\n",
        FRAME.describe().round(2).to_csv(header=False),
    ],
)
def test_an_ambiguous_row_raises_unless_summary_rows_is_set(files, footer):
    with pytest.raises(InputError, match="--summary-rows drop or --summary-rows keep"):
        files.load_table(CLEAN + footer)
    assert files.load_table(CLEAN + footer, summary_rows="drop").row_count == 24
    assert files.load_table(CLEAN + footer, summary_rows="keep").row_count == 24 + footer.count(
        "\n"
    )


@pytest.mark.parametrize(("statistic", "label"), [("sum", "Total"), ("mean", "North average")])
@pytest.mark.parametrize("is_above", [True, False])
def test_labelled_summaries_above_or_below_each_block_are_dropped(
    files, statistic, label, is_above
):
    content = "shop,a,y\n"
    for block in (FRAME[:7], FRAME[7:15], FRAME[15:]):
        summary = block.agg([statistic]).set_axis([label]).round(2)
        content += pd.concat([summary, block] if is_above else [block, summary]).to_csv(
            header=False
        )
    assert files.make_split(content).truth_train.tolist() == FRAME.y.tolist()


def test_drop_keeps_data_rows_between_labelled_rows(files):
    content = f"{CLEAN}Average,5,1.5\nshop 1,6,2.5\nshop 2,7,3.5\nMax,8,4.5\n"
    assert files.load_table(content, summary_rows="drop").row_count == 27


def test_the_total_row_of_a_long_table_is_dropped(files):
    frame = pd.concat([FRAME] * 100)
    content = f"{frame.to_csv()},{frame.a.sum()},{frame.y.sum():.1f}\n"
    table = files.load_table(content)
    assert table.row_count == 2400
    assert table.notes == ("Dropped 1 summary row, starting at table.csv, line 2402.",)


@given(st.integers(0, 9999), st.integers(3, 60), st.sampled_from(["Average", "Median", "Max"]))
def test_random_rows_are_never_dropped(files, seed, row_count, label):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.lognormal(4, 1.5, (row_count, 3)).round(), columns=["a", "b", "y"])
    frame.insert(0, "rating", [*rng.choice(["Good", "Poor"], row_count - 1), label])
    with suppress(InputError):  # most cells of the last row may match by coincidence
        assert files.load_table(frame.to_csv(index=False)).row_count == row_count
