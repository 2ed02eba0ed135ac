"""Measure a case: fit, time and score each backend, and verify its parity."""
