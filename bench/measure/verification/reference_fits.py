"""Select the initial weights of the float64 reference, and report whether it is stable."""

from functools import cached_property
from threading import Lock

import numpy as np

from backends.activations import Activation
from backends.layers import every_layer
from backends.network import as_target, output_of
from bench.measure.sampling import select_spaced_indices
from bench.measure.verification.reference import Reference, add_bias_offsets

SAMPLE_ROWS = 2000


class ReferenceSelector:
    """Selects the reference with the timed fits' initial weights, or one with shifted biases.

    Backends with the same dropout masks share an instance.
    """

    def __init__(self, unshifted: Reference) -> None:
        self.unshifted, self._lock = unshifted, Lock()

    @property
    def reference(self) -> Reference:
        with self._lock:  # backends may be verified concurrently
            return self._reference

    @cached_property
    def has_rising_loss(self) -> bool:
        """Whether the reference's final training loss is over 10 % above its initial loss."""
        reference = self.reference
        task, rows = reference.task, select_spaced_indices(len(reference.X), SAMPLE_ROWS)
        X, y = reference.X[rows], as_target(reference.y[rows], task, "float64")
        with np.errstate(all="ignore"):
            initial_loss, final_loss = (
                reference.recipe.loss_for(task).value(output_of(reference.layers, weights, X), y)
                for weights in (reference.initial_weights, reference.get_final_checkpoint().weights)
            )
        return final_loss > 1.1 * initial_loss

    @property
    def is_stable(self) -> bool:
        reference = self.reference if self._has_ambiguous_derivative else self.unshifted
        return reference.is_stable and not self.has_rising_loss

    @cached_property
    def _reference(self) -> Reference:
        """The unshifted reference, unless shifted biases keep it stable for more steps."""
        unshifted = self.unshifted
        weights = add_bias_offsets(unshifted.initial_weights, seed=0)
        shifted = Reference(
            unshifted.task, unshifted.recipe, unshifted.X, unshifted.y, weights, unshifted.masks
        )
        if self._has_ambiguous_derivative:
            return shifted
        if unshifted.is_stable:
            return unshifted
        candidates = unshifted, shifted
        return max(candidates, key=lambda each: each.get_final_checkpoint().steps)

    @property
    def _has_ambiguous_derivative(self) -> bool:
        """Whether frameworks disagree on an activation's derivative at 0, which zero biases hit."""
        layers = every_layer(self.unshifted.layers)
        return any(isinstance(a, Activation) and not a.slope_at_zero_is_agreed for a in layers)
