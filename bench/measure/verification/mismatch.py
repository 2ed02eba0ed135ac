"""Describe at which step and in which parameter a float64 fit deviates from the reference."""

from contextlib import suppress
from itertools import chain
from time import perf_counter

import numpy as np

from backends import Weights
from backends.layers import Dense, every_layer
from bench.errors import BackendError
from bench.measure.first_steps import list_valid_prefix_step_counts
from bench.measure.verification.reference import Checkpoint, Reference
from bench.workers.remote import RemoteModel

SEARCH_TIMEOUT_SECONDS = 10.0
PARAMETER_TITLES = {
    "W": "weights",
    "b": "biases",
    "mean": "running mean",
    "variance": "running variance",
}


def describe_weight_mismatch(
    model: RemoteModel, reference: Reference, final: Checkpoint, actual: Weights
) -> str:
    """Return why the weights `actual` do not match the checkpoint `final`.

    The first deviating step is found by exponential search, then bisection, over shorter fits.
    """
    if reference.get_checkpoint_at_step(0).matches_weights(actual):
        return "did not train: it returns the initial weights"
    if all(parameter.dtype == np.float32 for parameter in chain(*actual)):
        return "computes in float32 when asked for float64, which the parity check requires"
    lengths = list_valid_prefix_step_counts(reference.schedule)
    step_counts = [0, *(count for count in lengths if count <= final.steps)]
    good, bad, first_mismatch = 0, len(step_counts) - 1, (final, actual)
    deadline = perf_counter() + SEARCH_TIMEOUT_SECONDS
    with suppress(BackendError):  # the verdict stands even if a shorter fit fails
        while bad - good > 1 and perf_counter() < deadline:
            index = min(2 * good + 1, (good + bad) // 2)
            expected = reference.get_checkpoint_at_step(step_counts[index])
            model.load(reference.make_float64_training_job(step_counts[index]))
            weights, _ = model.fit_and_get_weights()
            if expected.steps < step_counts[index] or expected.matches_weights(weights):
                good = index
            else:
                bad, first_mismatch = index, (expected, weights)

    steps_per_epoch = reference.schedule.steps_per_epoch
    first_epoch = step_counts[good] // steps_per_epoch + 1
    last_epoch = -(-step_counts[bad] // steps_per_epoch)
    location = (
        f"in epoch {last_epoch:,}"
        if first_epoch == last_epoch
        else f"between epochs {first_epoch:,} and {last_epoch:,}"
    )
    if step_counts[bad] - step_counts[good] == 1 and steps_per_epoch > 1:
        location += f", at step {step_counts[bad]:,}"
    if reference.get_checkpoint_at_step(step_counts[good]).matches_weights(actual):
        return f"deviates from the reference {location}: it stops training there"
    advice = (
        ". Check its gradients, its optimizer, and that it starts from self.start"
        if step_counts[bad] == 1
        else ""
    )
    parameter = _describe_worst_parameter(reference, *first_mismatch)
    return f"deviates from the reference {location}, with the largest error in {parameter}{advice}"


def _describe_worst_parameter(reference: Reference, expected: Checkpoint, actual: Weights) -> str:
    """Name the array with the largest absolute error. Only layers with weights are numbered."""
    layers = [layer for layer in every_layer(reference.layers) if layer.arrays]
    errors = {}
    by_layer = zip(layers, expected.weights, actual, strict=True)
    for number, (layer, *arrays) in enumerate(by_layer, 1):
        layer_title = (
            f"layer {number}" if isinstance(layer, Dense) else f"layer {number}, {layer.name}"
        )
        for name, expected_array, actual_array in zip(layer.arrays, *arrays, strict=False):
            with np.errstate(all="ignore"):
                error = np.nan_to_num(np.abs(expected_array - actual_array).max(), nan=np.inf)
            errors[f"the {PARAMETER_TITLES.get(name, name)} of {layer_title}"] = error
    worst = max(errors, key=errors.__getitem__)
    return f"{worst} ({errors[worst]:.0e})"
