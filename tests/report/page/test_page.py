"""The HTML page of real runs, checked as text and in a browser."""

import csv
import json
import re
import shutil
import subprocess
import sys
import warnings
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.data.profile import Profile
from bench.errors import InputError, Status
from bench.report.page import render
from bench.report.page.write import write_data_page, write_html_report
from bench.report.run import Run

ROOT = Path(__file__).parents[3]
SCRIPT_TAG = "<script>window.ran=1</script>"
IMAGE_TAG = '"><img src=x onerror="window.ran=1">'
TEX_NAME = r"$\nope$ 価格"


def run_cli(directory, *options):
    command = [sys.executable, "-m", "bench", "run", "--no-report", "--out", directory, *options]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode in (0, 1) and "Traceback" not in process.stderr, process.stderr
    return Run(directory)


def render_html(stored):
    return write_html_report(stored).read_text()


def get_figure_titles(html):
    return set(re.findall("<h4>(.*?)</h4>", html))


def copy_run(stored, directory, records=None, cases=None):
    """Return a copy of the run `stored`, with its `records` or `cases` replaced."""
    copy = Run(Path(shutil.copytree(stored.path, directory / "copy")))
    copy.directory.replace_records(stored.records if records is None else records)
    if cases:
        copy.directory.write_file(
            "run.json", json.dumps(replace(stored.manifest, cases=cases).to_json())
        )
    return Run(copy.path)


@pytest.fixture(scope="module")
def markup_run(tmp_path_factory):
    """A binary classification whose column and class names contain HTML and TeX markup."""
    directory = tmp_path_factory.mktemp("markup_run")
    points = np.random.default_rng(0).normal(size=(200, 2))
    with (directory / "table.csv").open("w", newline="") as file:
        rows = ([x, y, IMAGE_TAG if x + y > 0.3 else "</svg>&amp;"] for x, y in points)
        csv.writer(file).writerows([[SCRIPT_TAG, TEX_NAME, "<b>kind</b>"], *rows])
    table = "--data", directory / "table.csv", "--target", "<b>kind</b>"
    recipe = "--model", "linear", "--epochs", "5", "--repeats", "6"
    return run_cli(
        directory / "run", *table, *recipe, "--backends", "numpy,numpy,sklearn-linear,baseline"
    )


@pytest.fixture(scope="module")
def sweep_run(tmp_path_factory):
    """A learning rate sweep of a one-feature regression without test rows. One case diverges."""
    table = "--data", "boston", "--features", "LSTAT", "--test-size", "0"
    recipe = "--model", "linear", "--optimizer", "sgd", "--epochs", "5", "--repeats", "1"
    grid = "--grid", "lr=0.01;0.1;1000"
    return run_cli(
        tmp_path_factory.mktemp("sweep_run"), *table, *recipe, *grid, "--backends", "numpy"
    )


@pytest.fixture(scope="module")
def wide_run(tmp_path_factory):
    """A cross-validated run with 80 features and 32 classes."""
    options = "--data", "synthetic:4000x80:32", "--folds", "2", "--epochs", "2", "--repeats", "1"
    return run_cli(tmp_path_factory.mktemp("wide_run"), *options, "--backends", "numpy,baseline")


@pytest.fixture(scope="module")
def browser():
    names = "chromium", "chromium-browser", "google-chrome"
    if not (executable := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"no browser found: none of {', '.join(names)} is on PATH")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser):
    """Return a function that opens a run's page. Fail on a console error or network request."""
    tab = browser.new_page()
    errors, requests = [], []
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.on("pageerror", errors.append)
    tab.on("request", lambda request: requests.append(request.url))

    def open_page(stored, width=1280):
        tab.set_viewport_size({"width": width, "height": 900})
        tab.goto(write_html_report(stored).as_uri())
        tab.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        return tab

    yield open_page
    tab.close()
    assert errors == []
    assert [url for url in requests if not re.match(r"data:|file:.*/report\.html$", url)] == []


def test_markup_in_names_is_escaped(markup_run, open_page):
    tab = open_page(markup_run)
    assert tab.evaluate("window.ran") is None
    assert tab.locator("script").count() == 1
    assert tab.locator("img, td b, small b").count() == 0
    assert {SCRIPT_TAG, TEX_NAME} <= set(tab.locator("td").all_text_contents())
    assert {SCRIPT_TAG, TEX_NAME, IMAGE_TAG} <= set(tab.locator("svg text").all_text_contents())


def test_column_sorts_by_quantity_with_blanks_last(markup_run, open_page, tmp_path, edit_record):
    times = [[0.9], [2e-3], [30.0], []]
    records = [edit_record(r, rounds=t) for r, t in zip(markup_run.records, times, strict=True)]
    table = open_page(copy_run(markup_run, tmp_path, records)).locator(".case table").first
    column_number = table.locator("th").all_text_contents().index("warm fit") + 1
    for expected in (["2.00 ms", "900 ms", "30.0 s", ""], ["30.0 s", "900 ms", "2.00 ms", ""]):
        table.get_by_text("warm fit").click()
        assert table.locator(f"td:nth-child({column_number})").all_text_contents() == expected


def test_boundary_animation_plays_from_first_epoch_to_last(markup_run, open_page):
    tab = open_page(markup_run)
    visible_frame = tab.locator("image[visibility=visible]")
    last_frame = visible_frame.get_attribute("href")
    tab.locator(".player input").fill("0")
    assert tab.locator(".player output").text_content() == "epoch 0"
    assert visible_frame.get_attribute("href") != last_frame
    tab.locator(".player button").click()
    tab.get_by_text("epoch 5", exact=True).wait_for()
    assert visible_frame.get_attribute("href") == last_frame


def test_boundary_animation_pauses_on_button_or_slider_and_resumes(markup_run, open_page):
    tab = open_page(markup_run)
    tab.clock.install()
    tab.reload()
    tab.clock.pause_at(tab.evaluate("Date.now() / 1000 + 9"))
    button, label = tab.locator(".player button"), tab.locator(".player output")
    for stop in (button.click, lambda: tab.locator(".player input").dispatch_event("pointerdown")):
        button.click()
        tab.clock.run_for(170)
        stop()
        stopped_at = label.text_content()
        tab.clock.run_for(2000)
        assert (label.text_content(), button.text_content()) == (stopped_at, "Play")
    assert stopped_at == "epoch 3"


def test_slider_matches_visible_frame_after_back_navigation(markup_run, open_page):
    tab = open_page(markup_run)
    tab.locator(".player input").fill("1")
    tab.goto("data:text/html,elsewhere")
    tab.go_back()
    find_visible_index = (
        "all => all.findIndex(image => image.getAttribute('visibility') == 'visible')"
    )
    visible_index = tab.locator("image").evaluate_all(find_visible_index)
    assert str(visible_index) == tab.locator(".player input").input_value()


def test_name_column_stays_visible_when_table_scrolls(markup_run, open_page):
    table = open_page(markup_run, width=390).locator(".case .scroll").first
    table.evaluate("table => table.scrollLeft = 999")
    name = table.locator("td", has_text="sklearn-linear").bounding_box()
    assert table.evaluate("table => table.scrollLeft") > 100 and 0 <= name["x"] < 20


def test_narrow_table_fits_mobile_viewport(markup_run, open_page):
    layers = open_page(markup_run, width=360).locator(".scroll", has_text="parameters").first
    assert layers.evaluate("table => table.scrollWidth <= table.clientWidth")


def test_details_link_and_printing_expand_sections(sweep_run, open_page):
    tab = open_page(sweep_run)
    tab.evaluate("document.querySelectorAll('details.case').forEach(each => each.open = false)")
    tab.get_by_text("This case in detail").nth(1).click()
    tab.locator("details.case[open]").wait_for()
    assert "lr 0.1" in tab.locator("details.case[open] h2").text_content()
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert tab.locator("details:not([open])").count() == 0
    tab.evaluate("dispatchEvent(new Event('afterprint'))")
    assert tab.locator("details:not([open])").count() == 2


def test_url_fragment_expands_collapsed_section_on_load(sweep_run, open_page, monkeypatch):
    monkeypatch.setattr("bench.report.page.outline.MAX_EXPANDED_CASES", 1)
    tab, anchor = open_page(sweep_run), f"#case-{sweep_run.manifest.cases[1].id}"
    url = tab.url
    tab.goto("about:blank")
    tab.goto(url + anchor)
    expanded = tab.locator("details.case[open]").evaluate_all("all => all.map(e => `#${e.id}`)")
    assert expanded == [anchor]


def test_sticky_column_never_covers_focused_header(markup_run, open_page):
    tab = open_page(markup_run, width=390)
    table = tab.locator(".case table", has_text="start-up").first
    buttons = table.locator("th:not(.name) button")
    buttons.last.focus()
    for _ in range(buttons.count() - 1):
        tab.keyboard.press("Shift+Tab")
        sticky, focused = (table.locator(each).bounding_box() for each in ("th.name", ":focus"))
        assert sticky["x"] + sticky["width"] <= focused["x"] <= 390 - focused["width"]


def test_speedup_is_visible_on_mobile_without_scrolling(
    markup_run, open_page, tmp_path, edit_record
):
    times = [[0.1] * 6, [0.25] * 6, [1.0] * 6, [1.0] * 6]
    records = [edit_record(r, rounds=t) for r, t in zip(markup_run.records, times, strict=True)]
    tab = open_page(copy_run(markup_run, tmp_path, records), width=390)
    box = tab.get_by_text("2.50x as fast as numpy#2").first.bounding_box()
    assert box["y"] + box["height"] < 660


def test_failed_backend_is_shown_with_its_reason(markup_run, open_page, tmp_path, edit_record):
    first, *others = markup_run.records
    failed = edit_record(
        first, status=Status.FAILED, failure=f"no {SCRIPT_TAG}", rounds=[], values={}
    )
    tab = open_page(copy_run(markup_run, tmp_path, [failed, *others]), width=390)
    assert f"numpy: failed: no {SCRIPT_TAG}" in tab.locator(".answer .warning").all_text_contents()
    last_row = tab.locator(".case table").first.locator("tr").last
    assert last_row.inner_text().split() == ["numpy", "failed"]
    assert tab.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 390]


@pytest.fixture(scope="module")
def diff_page(tmp_path_factory):
    script = """
from sklearn.datasets import load_diabetes
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale
X, y = map(scale, load_diabetes(return_X_y=True))
MLPRegressor(hidden_layer_sizes=32, batch_size=32,
    max_iter=10, learning_rate_init={}).fit(X, y)
"""
    directory = tmp_path_factory.mktemp("diff")
    with chdir(directory):
        Path("original.py").write_text(script.format(0.01))
        Path("port.py").write_text(script.format(5))
        bench.diff("original.py", "port.py", out="out")
    return directory / "out/report.html"


def test_diff_tables_fit_mobile_viewport_and_are_not_sortable(diff_page, browser):
    tab = browser.new_page(viewport={"width": 390, "height": 800})
    tab.goto(diff_page.as_uri())
    assert "Effect on R²: " in tab.locator("caption").first.text_content()
    assert tab.get_by_text("Pass learning_rate_init=0.01.").count() == 1
    overflows = "all => all.map(each => each.scrollWidth - each.clientWidth)"
    assert set(tab.locator("html, .scroll").evaluate_all(overflows)) == {0}
    assert tab.locator("button").count() == 0


def test_diff_page_has_its_own_glossary_and_a_labelled_figure(diff_page, browser):
    tab = browser.new_page()
    tab.goto(diff_page.as_uri())
    assert not re.search("Which framework|Warm fit|Cold start", tab.inner_text("body"))
    assert tab.locator("dt").all_text_contents() == ["a and b", "Effect", "Within noise"]
    labels = tab.locator("svg text").all_text_contents()
    assert {"a: original.py", "b: port.py", "0.1", "0.2"} <= set(labels)


def test_warnings_appear_in_the_affected_tile_or_caption(
    markup_run, sweep_run, tmp_path, edit_record
):
    changes = {"other_load": 1.0, "warnings": [f"Warning {n}. Do this." for n in range(6)]}
    html = render_html(
        copy_run(
            markup_run, tmp_path / "a", [edit_record(r, **changes) for r in markup_run.records]
        )
    )
    tiles = re.search(r'(?s)class="tiles">.*?</div>\s*</div>', html)[0]
    assert "Timed on a busy machine." in tiles and "Warning 0. See 5 more below." in tiles
    assert "among backends with the same maths" in tiles and "Warning 5. Do this." in html
    busy = [edit_record(r, other_load=float(n)) for n, r in enumerate(sweep_run.records)]
    html = render_html(copy_run(sweep_run, tmp_path / "b", busy))
    assert "The shaded points were timed on a busy machine, and may be overestimates." in html


def test_data_sweep_has_no_connecting_line_and_shows_caveats(tmp_path):
    options = "--data", "boston", "--data", "pima", "--backends", "numpy", "--repeats", "1"
    html = render_html(run_cli(tmp_path / "run", *options, "--epochs", "1"))
    trend = re.search(r"(?s)<h4>Time against data.*?</svg>", html)[0]
    assert 'stroke-width="2"' not in trend and "<polygon" in trend
    assert "Zeros stand for missing values in glucose" in html


@pytest.mark.parametrize("fixture_name", ["markup_run", "sweep_run", "wide_run"])
def test_no_text_is_clipped_on_mobile(fixture_name, open_page, request):
    tab = open_page(request.getfixturevalue(fixture_name), width=375)
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    list_clipped_text = """texts => texts.filter(text => {
        const a = text.getBoundingClientRect(), b = text.closest("svg").getBoundingClientRect();
        return Math.max(b.left - a.left, a.right - b.right, b.top - a.top, a.bottom - b.bottom) > 2;
    }).map(text => text.textContent)"""
    assert tab.locator("svg text").evaluate_all(list_clipped_text) == []


def test_answer_precedes_all_figures_and_tables(markup_run):
    opening = re.split("<svg|<table", render_html(markup_run))[0]
    assert all(
        prefix in opening
        for prefix in (
            "Fastest backend for the recipe: ",
            "Fastest cold start for the recipe: ",
            "Best test ",
            "Maths: the same",
        )
    )


def test_classification_page_has_all_figures(markup_run):
    assert get_figure_titles(render_html(markup_run)) >= {
        *("Time for one fit", "Start-up, first fit and warm fit", "Score against time"),
        *("Memory", "Time to predict", "Loss by epoch", "Score by epoch", "ROC curve"),
        *("Decision boundary", "Confusion matrix: the recipe&#39;s model"),
        *("Target distribution", "Correlations", "Pair plot"),
    }


def test_sweep_page_shows_trend_fitted_lines_and_divergence(sweep_run):
    html = render_html(sweep_run)
    assert {"Time against lr: boston", "Fitted line"} <= get_figure_titles(html)
    assert "numpy: diverged" in html
    assert "too few fits for an interval" in html
    assert not re.search(r"\b(nan|inf)\b", re.sub("<script>.*", "", html, flags=re.DOTALL))


def test_sweep_caption_reports_crossover(sweep_run, tmp_path, edit_record):
    pair = "numpy", "torch"
    cases = [
        replace(c, options=replace(c.options, backends=pair)) for c in sweep_run.manifest.cases
    ]
    records = [
        edit_record(replace(record, backend=backend), rounds=[time] * 6)
        for record, times in zip(sweep_run.records, [(1, 2), (4, 3)], strict=False)
        for backend, time in zip(pair, times, strict=True)
    ]
    assert "At lr 0.1, torch becomes faster than numpy." in render_html(
        copy_run(sweep_run, tmp_path, records, cases)
    )


def test_caption_states_whether_rows_are_sampled(wide_run, markup_run):
    assert "a sample of 625 of the 2,000 test rows of the first fold" in render_html(wide_run)
    assert "Counted on all 60 test rows" in render_html(markup_run)


def test_learning_curve_caption_states_sample_size(tmp_path):
    options = "--data", "synthetic:3000x2", "--epochs", "2", "--repeats", "1", "--backends", "numpy"
    assert "Scored on a sample of 2,000 rows." in render_html(run_cli(tmp_path / "long", *options))
    assert "Scored on a sample" not in render_html(
        run_cli(tmp_path / "short", *options, "--test-size", "0.5")
    )


def test_unfinished_run_reports_missing_record_count(markup_run, tmp_path):
    assert "This run is missing 4 records. To finish it, use run --resume DIR." in render_html(
        copy_run(markup_run, tmp_path, records=[])
    )


def test_all_failed_run_reports_each_reason(markup_run, tmp_path):
    failed = [
        replace(r, status=Status.FAILED, failure=f"no {r.backend}") for r in markup_run.records
    ]
    html = render_html(copy_run(markup_run, tmp_path, failed))
    assert "No backend produced a result." in html
    assert all(f"failed: {record.reason}" in html for record in failed)


def test_page_renders_with_any_plot_array_missing(markup_run, tmp_path):
    copy, case = copy_run(markup_run, tmp_path), markup_run.manifest.cases[0].id
    arrays = markup_run.directory.read_plot_data(case)
    for missing_key in arrays:
        np.savez(
            copy.path / f"cases/{case}.npz", **{k: arrays[k] for k in arrays if k != missing_key}
        )
        assert "Time for one fit" in get_figure_titles(render_html(copy))


def test_thousands_of_cases_stay_under_two_megabytes(sweep_run, tmp_path):
    first, record = sweep_run.manifest.cases[0], sweep_run.records[0]
    grid = [{"seed": seed, "epochs": epochs} for seed in range(100) for epochs in range(1, 51)]
    cases = [
        replace(first, id=str(n), sweep=sweep, options=replace(first.options, **sweep))
        for n, sweep in enumerate(grid)
    ]
    records = [replace(record, case=case.id) for case in cases]
    html = render_html(copy_run(sweep_run, tmp_path, records, cases))
    assert len(html.encode()) < 2_000_000
    assert "Time against seed" in html and "Time against epochs" in html


def test_size_limit_drops_details_before_the_answer(markup_run, monkeypatch):
    monkeypatch.setattr(render, "MAX_SECTIONS_BYTES", 15_000)
    html = render_html(markup_run)
    assert "Fastest backend for the recipe: " in html and "python -m bench run" in html
    assert "2 of its sections were dropped." in html


@pytest.mark.parametrize(
    ("file_format", "signature"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_figures_are_exported_with_readable_names_and_no_warnings(
    markup_run, file_format, signature
):
    import matplotlib

    settings = matplotlib.rcParams.copy()
    with warnings.catch_warnings(action="error"):
        html = write_html_report(markup_run, file_format).read_text()
    files = {file.stem: file for file in markup_run.path.glob(f"figures/*.{file_format}")}
    assert len(files) == html.count("<figure>")
    assert {"table-csv-fit-time", "table-csv-boundary", "data-table-csv-pairs"} <= files.keys()
    assert all(file.read_bytes().startswith(signature) for file in files.values())
    assert matplotlib.rcParams.copy() == settings


def test_unknown_figure_format_is_rejected(markup_run):
    with pytest.raises(InputError, match="figure format"):
        write_html_report(markup_run, "bmp")


def test_writing_the_page_imports_no_heavy_library(markup_run):
    code = "import sys, pathlib, bench; bench.Run(pathlib.Path(sys.argv[1])).write_report()"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)", markup_run.path]
    loaded = subprocess.check_output(command, cwd=ROOT, text=True).split()
    assert not {"matplotlib", "pandas", "sklearn", "torch", "tensorflow"} & set(loaded)


def test_data_page_renders_without_a_target(wide_run, tmp_path):
    [stored] = wide_run.manifest.profiles.values()
    profile = replace(Profile.from_json(stored), target=None, labels=(), histogram=None)
    html = write_data_page(profile, tmp_path / "data.html").read_text()
    assert get_figure_titles(html) == {"Correlations", "Pair plot"}
