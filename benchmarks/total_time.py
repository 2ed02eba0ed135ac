"""Compare the total run time of a default run with that in another checkout.

python -m benchmarks.total_time CHECKOUT FILE TARGET
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

from benchmarks.harness import SAMEFIT, make_temp_directory


def time_default_run(checkout: Path, *options: str) -> tuple[float, float | None]:
    """Return the seconds to the end of the run, and to its first logged result (or `None`)."""
    # Fill Numba's compilation cache, untimed.
    subprocess.run([*SAMEFIT, "check", "numba"], cwd=checkout, capture_output=True)
    command = [*SAMEFIT, "run", *options, "--out", str(make_temp_directory())]
    start_time = perf_counter()
    with subprocess.Popen(
        command, cwd=checkout, text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        lines = process.stderr or ()
        result_times = [
            perf_counter() - start_time for line in lines if " with process start-up " in line
        ]
    return perf_counter() - start_time, min(result_times, default=None)


if __name__ == "__main__":
    other_checkout, file, target = sys.argv[1:]
    options = "--data", str(Path(file).absolute()), "--target", target
    this_checkout = Path(__file__).parents[1]
    before, first_result = time_default_run(this_checkout, *options)
    other, _ = time_default_run(Path(other_checkout), *options)
    after, _ = time_default_run(this_checkout, *options)
    ratio = (before + after) / 2 / other
    print(f"{before:.0f} s and {after:.0f} s against {other:.0f} s: {ratio:.2f}")
    print(f"first result after {first_result:.1f} s")
