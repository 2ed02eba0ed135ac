"""Messages are written with flags, and the Python API rewrites them with keywords."""

import ast
import pickle
import re
import traceback
from pathlib import Path

import pandas as pd
import pytest

import bench
from bench import cli
from bench.errors import Status
from bench.options.keywords import convert_cli_flags_in_errors, convert_cli_flags_to_keywords

ROOT = Path(__file__).parents[1]
# Flags of other programs that the source runs or mentions.
EXTERNAL_FLAGS = {
    "git": "--end-of-options --no-optional-locks --porcelain --prefix --short --show-toplevel "
    "--untracked-files --verify",
    "jupyter": "--to",
    "nvidia-smi": "--id --query-gpu",
    "pip": "--force-reinstall",
    "py-spy": "--full-filenames --idle --nonblocking --output --pid --rate",
    "a user's script": "--api-key",
}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Use --date-order ymd or --date-order dmy.", "Use date_order='ymd' or date_order='dmy'."),
        ("--test-size 0 leaves none", "test_size=0 leaves none"),
        ("Add --validation 0.2 --patience 5.", "Add validation=0.2 patience=5."),
        ("--lr 1e-05, or --batch-size full", "lr=1e-05, or batch_size='full'"),
        ("--model linear has no --dropout.", "model='linear' has no `dropout`."),
        ("--prove-whole verifies them", "prove_whole=True verifies them"),
        ("--nesterov --momentum 0.9", "nesterov=True momentum=0.9"),
        ("--lr cannot be 'fast'", "`lr` cannot be 'fast'"),
        ("--target is required (--header).", "`target` is required (`header`)."),
        ("--drop --group", "`drop` `group`"),
        ("--folds 1 is too few", "`folds` 1 is too few"),
        ("Use --group 'customer id'.", "Use group='customer id'."),
        ("Use --data FILE, or --out NAME.onnx.", "Use data='FILE', or out='NAME.onnx'."),
        ("Use --missing=-999, or --missing NA.", "Use missing='-999', or missing='NA'."),
        ("Use --backends all.", "Use backends='all'."),
        ("--html requires a name", "`html` requires a name"),
        ("SameFit's --seed isn't the runs' --seeds", "SameFit's `seed` isn't the runs' `seeds`"),
        (
            "a.py --lr 1 took over 5 s. Raise --timeout.",
            "a.py --lr 1 took over 5 s. Raise `timeout`.",
        ),
    ],
)
def test_flags_become_keywords(message, expected):
    assert convert_cli_flags_to_keywords(message) == expected
    assert convert_cli_flags_to_keywords(expected) == expected


@pytest.mark.parametrize(
    "message",
    [
        "--dry-run and --format json have no keywords",
        "pip install --force-reinstall torch",
        "Unknown column '--target'.",
        """The value "it's --seed 1" is invalid.""",
        r"""The value 'it\'s "x" --seed 1' is invalid.""",
        "Cannot write runs/--out, a--seed or --data.csv.",
    ],
)
def test_other_flags_and_user_text_are_unchanged(message):
    assert convert_cli_flags_to_keywords(message) == message


def test_an_error_keeps_its_type_attributes_and_traceback():
    original = bench.BackendError(Status.TIMEOUT, "raise --timeout")

    @convert_cli_flags_in_errors
    def raise_timeout():
        raise original

    with pytest.raises(bench.BackendError) as raised:
        raise_timeout()
    assert raised.value is original and original.__context__ is None
    assert (original.status, original.reason) == ("timeout", "raise `timeout`")
    assert str(pickle.loads(pickle.dumps(original))) == "timeout: raise `timeout`"
    assert traceback.extract_tb(original.__traceback__)[-1].name == "raise_timeout"


@pytest.mark.parametrize(
    ("call", "keyword"),
    [
        (lambda: bench.run(data="boston", test_size=2), "test_size"),
        (lambda: bench.fit(data="boston", batch_size=0), "batch_size"),
        (lambda: bench.describe("boston", date_order="x"), "date_order"),
        (lambda: bench.compare("old", "new", fail_above="x"), "fail_above"),
        (lambda: bench.diff(__file__, __file__, timeout=0), "timeout"),
        (lambda: bench.check("numpy", threads=0), "threads"),
        (lambda: bench.predict(ROOT / "tests/fixtures/model-format-1.npz", {}, sep="xx"), "sep"),
        (lambda: bench.SameFitRegressor(lr=0).fit([[0], [1]], [0, 1]), "lr"),
        (lambda: bench.SameFitClassifier(lr=0).fit([[0], [1]], [0, 1]), "lr"),
    ],
)
def test_each_entry_point_names_keywords(work_directory, call, keyword):
    with pytest.raises(bench.InputError, match=f"^`{keyword}` cannot be "):
        call()


def test_a_prediction_warning_names_keywords(work_directory):
    model = bench.fit(data="boston", features="RM", model="linear", epochs=1).model
    with pytest.warns(UserWarning, match="`missing`"):
        bench.predict(model, pd.DataFrame({"RM": [6, -999]}))


def test_a_column_named_like_a_flag_is_listed_unchanged():
    frame = pd.DataFrame({"--target": [1, 2, 3], "x": [4, 5, 7]})
    with pytest.raises(bench.InputError, match="Choose from: '--target', x"):
        bench.describe(frame, target="price")


def test_the_flags_of_a_failed_script_are_unchanged(work_directory):
    (work_directory / "train.py").write_text("raise SystemExit('--epochs is required')")
    with pytest.raises(bench.InputError, match=r"^train.py --lr 0.1 failed: --epochs is required"):
        bench.diff("train.py --lr 0.1", "train.py")


def test_every_flag_in_the_source_exists():
    commands = [cli.main, *cli.main.commands.values()]
    known_flags = {flag for command in commands for param in command.params for flag in param.opts}
    known_flags |= {"--help", *" ".join(EXTERNAL_FLAGS.values()).split()}
    files = [
        *ROOT.glob("bench/**/*.py"),
        *ROOT.glob("backends/**/*.py"),
        ROOT / "samefit_pytest.py",
    ]
    unknown_flags = [
        f"{file.relative_to(ROOT)}:{node.lineno}: {flag}"
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        # `var(--x)` is a CSS variable.
        for flag in re.findall(r"(?<![\w-])(?<!var\()--[a-z][\w-]*", node.value)
        if flag not in known_flags
    ]
    assert unknown_flags == []


def test_a_models_own_predict_names_keywords():
    model = bench.Model.load(Path(__file__).parent / "fixtures/model-format-1.npz")
    with pytest.raises(bench.InputError, match=r"^`header` cannot be 'maybe'"):
        model.predict("rows.csv", header="maybe")


def test_a_plug_ins_own_exception_is_not_rewritten():
    message = "ValueError: bad --epochs 3"
    assert convert_cli_flags_to_keywords(message) == message


def test_fit_names_the_keyword_that_asks_for_several_models():
    with pytest.raises(bench.InputError, match=r"^`folds` trains several models, but only one"):
        bench.fit(data="boston", folds=3, test_size=0.3)
