from pathlib import Path

import pytest

import bench
from bench.cases.backend_selection import TREE_BACKENDS, list_default_backends
from bench.cases.request import Request
from bench.cases.run_plan import resolve_run_plan
from bench.cases.suite import expand_suite, list_builtin_suites
from bench.options.groups import Options


def write_suite(text):
    Path("suite.toml").write_text(text)
    return "suite.toml"


@pytest.mark.parametrize("name", list_builtin_suites())
def test_built_in_suites_expand(name):
    assert len(expand_suite(name, {})) > 1


def test_flags_override_cases_which_override_defaults(work_directory):
    file = write_suite('data = "pima"\nlr = 1\nepochs = 1\n[[case]]\nlr = 2\nseed = 2\n[[case]]\n')
    values = [
        (spec.options.lr, spec.options.seed, spec.options.epochs)
        for spec in expand_suite(file, {"seed": "5"})
    ]
    assert values == [(2, 5, 1), (1, 5, 1)]


def test_grid_is_the_product_of_the_axes_not_fixed_by_flags(work_directory):
    file = write_suite('data = "pima"\n[grid]\nlr = [1, 2, 3]\nbatch-size = [8, "full"]')
    assert len(expand_suite(file, {})) == 6
    assert [spec.sweep for spec in expand_suite(file, {"lr": 9})] == [
        {"batch_size": 8},
        {"batch_size": "full"},
    ]


def test_data_paths_resolve_relative_to_the_suite_file(work_directory):
    (work_directory / "sub").mkdir()
    (work_directory / "sub/table.csv").touch()
    (work_directory / "sub/suite.toml").write_text('data = "table.csv"')
    assert expand_suite("sub/suite.toml", {})[0].options.data == "sub/table.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", "Did you mean 'epochs'"),
        ("[grid]\nbatchsize = [1]", "Did you mean 'batch_size'"),
        ("[grid]\nlr = 0.1", "needs a list"),
        (f"[grid]\nseed = {[*range(999)]}\nepochs = {[*range(1, 999)]}", "997,002 cases"),
        ("[case]\nlr = 1", r"\[\[case\]\]"),
        ("lr = ", "Cannot read the suite"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_suite_is_rejected_with_the_cause(work_directory, text, message):
    with pytest.raises(bench.InputError, match=message):
        expand_suite(write_suite(text), {})


def test_non_recipe_backends_run_once_per_split():
    labels = "numpy,sklearn-mlp,baseline,sklearn.linear_model:Ridge,faulty:NamesRecipe"
    options = {"data": "boston", "backends": labels, "grid": {"seed": [0, 1], "lr": [0.1, 0.2]}}
    assert [
        len(case.backends) for case in resolve_run_plan(Request.from_options(None, options)).cases
    ] == [
        5,
        3,
        5,
        3,
    ]


def test_default_tree_backends_depend_on_table_size_and_installed_packages(monkeypatch):
    def get_tree_backends(row_count):
        return {*list_default_backends(Options(), row_count)} & {*TREE_BACKENDS}

    assert {"sklearn-ridge", "torch", "torch-tuned"} <= set(list_default_backends(Options(), 1000))
    assert (get_tree_backends(1000), get_tree_backends(10**6)) == (
        {"lightgbm", "sklearn-gbdt"},
        {"lightgbm"},
    )
    monkeypatch.setattr("backends.catalog.Framework.installed_version", None)
    assert get_tree_backends(10**6) == {"lightgbm", "sklearn-hist-gbdt"}


def test_dry_run_lists_the_cases_and_writes_nothing(cli, work_directory):
    assert "14 cases" in cli("run scaling --dry-run --backends numpy").stdout
    assert not list(work_directory.iterdir())
