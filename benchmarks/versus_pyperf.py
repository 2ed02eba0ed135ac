"""Compare a run's total time and median fit times with pyperf's defaults, on the same two fits."""

import sys

import numpy as np
import pyperf

import bench
from bench.cases.request import Request
from bench.cases.run_plan import resolve_run_plan
from bench.measure.split_cache import SplitCache
from benchmarks.harness import SAMEFIT, make_temp_directory, measure_command

SETUP = (
    "import numpy as np; from sklearn import ensemble, linear_model; X, y = np.load({!r}).values()"
)
FITS = {
    "sklearn-linear": "linear_model.LinearRegression().fit(X.astype(float), y)",
    "sklearn-gbdt": "ensemble.GradientBoostingRegressor(random_state=0).fit(X, y)",
}

if __name__ == "__main__":
    directory, plan = (
        make_temp_directory(),
        resolve_run_plan(Request.from_options(None, {"data": "boston"})),
    )
    [case] = plan.cases
    split = SplitCache(plan.tables.problems).get_split(case)
    np.savez(arrays := str(directory / "boston.npz"), split.X_train, split.y_train)
    options = ["--data", "boston", "--backends", ",".join(FITS), "--out", directory / "run"]
    samefit_seconds, pyperf_seconds = (
        measure_command(*SAMEFIT, "run", *options).seconds,
        0.0,
    )
    for summary in bench.load(directory / "run").results[0].summaries:
        output = directory / f"{summary.backend}.json"
        timeit = [sys.executable, "-m", "pyperf", "timeit", "--copy-env", "-o", output]
        pyperf_seconds += measure_command(
            *timeit, "-s", SETUP.format(arrays), FITS[summary.backend]
        ).seconds
        benchmark = pyperf.Benchmark.load(str(output))
        assert summary.warm_time
        print(
            f"{summary.backend}: {summary.warm_time.value * 1e3:.3f} ms, and by pyperf "
            f"{benchmark.median() * 1e3:.3f} ms (standard deviation {benchmark.stdev() * 1e3:.3f})"
        )
    ratio = pyperf_seconds / samefit_seconds
    print(f"total run time {samefit_seconds:.1f} s, pyperf {pyperf_seconds:.1f} s: {ratio:.1f}x")
