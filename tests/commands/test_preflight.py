import pytest


@pytest.mark.parametrize("dry_run_flag", ["", "--dry-run"])
def test_an_invalid_second_table_fails_before_any_case_runs(cli, work_directory, dry_run_flag):
    rows = "".join(f"{n * n % 11},{'ab'[n % 2]}\n" for n in range(20))
    (work_directory / "good.csv").write_text(f"x,y\n{rows}")
    (work_directory / "bad.csv").write_text(f"x,y\n{rows}3,c\n")
    process = cli(
        f"run --data good.csv --data bad.csv --target y --backends numpy {dry_run_flag}", status=2
    )
    assert "bad.csv: The class 'c'" in process.stderr
    assert not (work_directory / "results").exists()


def test_a_dry_run_finds_a_backend_that_cannot_be_imported(cli):
    process = cli("run --data boston --backends numpy,nowhere:Net --dry-run", status=2)
    assert "nowhere:Net cannot be imported: ModuleNotFoundError" in process.stderr


def test_a_dry_run_with_resume_lists_only_the_remaining_rows(cli, run, work_directory):
    run(data="pima", backends="baseline,faulty:Raises", out="run")
    before = (work_directory / "run/records.jsonl").read_bytes()
    stdout = cli("run --resume run --dry-run").stdout
    *_, row, _, total = stdout.splitlines()
    assert row.split() == ["pima", "pima", "mlp:100", "32", "2", "faulty:Raises"]
    assert total == "1 case, 1 result to measure."
    assert (work_directory / "run/records.jsonl").read_bytes() == before


@pytest.mark.parametrize(
    "conflicting_flags",
    ["--grid lr=0.1;0.001 --lr 0.05", "--grid lr=0.1 --grid lr=0.2", "--grid data=pima"],
)
def test_an_option_given_twice_is_rejected(cli, work_directory, conflicting_flags):
    [error_line] = cli(f"run --data boston {conflicting_flags}", status=2).stderr.splitlines()
    assert error_line.startswith("Error: ") and "--grid" in error_line
    assert list(work_directory.iterdir()) == []
