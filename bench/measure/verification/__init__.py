"""Verify that the timed fits computed the recipe. `parity` is the entry point."""
