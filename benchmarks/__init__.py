"""The experiments behind `docs/measurements.md`. Run each as `python -m benchmarks.NAME`."""
