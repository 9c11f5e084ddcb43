"""The interface of a feature stage, which turns conditioned pulses into the inputs of the first dense layer."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from pulsesmith.model.arithmetic import Floats, Range
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Adc
from pulsesmith.model.stages.conditioning import ConditionedPulses, Conditioning


class FeatureStage(FrozenModel):
    """The base class of feature stages. A subclass declares a literal `kind`, which selects its emitters."""

    needs_divisor: ClassVar[bool] = False
    """Whether the conditioning must supply a divisor. Otherwise it must not."""

    @abstractmethod
    def __call__(self, pulse: ConditionedPulses) -> Floats:
        """Return the reference's integer features, with one row for each event of `pulse`."""

    @abstractmethod
    def compute_ranges(self, conditioning: Conditioning, adc: Adc) -> list[Range]:
        """Return the range of each feature, for any codes of `adc` that pass through `conditioning`."""

    def validate_conditioning(self, conditioning: Conditioning) -> None:
        """Raise `PulsesmithError` if this stage cannot follow `conditioning`."""

    def get_input_width(self, conditioning: Conditioning) -> int:
        """Return the number of values that the features are computed from, after `conditioning`."""
        return conditioning.window.points

    def generate_test_shapes(self, conditioning: Conditioning, weights: Floats) -> list[Floats]:
        """Return groups of window shapes that drive the first layer's sums to their extremes, for `worst_cases`.

        The default maps the features onto the window's points in order, and follows the signs of their weights.

        Args:
            conditioning: The preceding stage.
            weights: The first layer's weights, with one row for each output and one column for each feature.

        Returns:
            Arrays of values from -1 to 1, with one row for each shape and one column for each point of the window.
        """
        point_count = conditioning.window.points
        point_weights = weights[:, np.arange(point_count) * weights.shape[1] // point_count]
        return [np.concatenate([build_sign_masks(point_weights), np.sign(point_weights)])]


def build_sign_masks(weights: Floats) -> Floats:
    """Return rows with ones where `weights` is positive, followed by rows with ones where it is negative."""
    return np.concatenate([weights > 0, weights < 0]).astype(np.float64)
