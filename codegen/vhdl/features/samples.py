"""The VHDL emitter of the `samples` features."""

from functools import cached_property
from typing import override

import numpy as np

from pulsesmith.codegen.vhdl.block import Beats, Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.model import Dense, Range, Samples
from pulsesmith.model.arithmetic import INT16, Floats

_REQUANTIZATION_CLOCKS = 2


class SamplesEmitter(FeatureEmitter[Samples]):
    """Passes each point on as a feature, requantized if the stage shifts or limits it.

    If the window begins with the baseline's samples, the features avoid waiting for the baseline where they can: those
    points are omitted if they have no weights, and are otherwise replaced by their differences from the first one.
    """

    is_latency_critical = True

    @override
    def build_block(self, layout: ClassifierLayout, name: str) -> Block:
        if self._uses_differences:
            [text] = layout.render_units(name, "classifier/baseline_differences").values()
            return Block({"samples": text}, interval=1, latency=0, dsp=0, lut=10 + layout.exact_range.signed_bits)
        # Any longer shift also gives 0.
        feature_shift = min(self.stage.shift, self._point_range.signed_bits)
        units = layout.render_units(
            name, "classifier/samples", is_requantized=self._is_requantized, feature_shift=feature_shift
        )
        if not self._is_requantized:
            return Block(units, interval=1, latency=0, dsp=0, lut=0)
        return Block(units, interval=1, latency=_REQUANTIZATION_CLOCKS, dsp=0, lut=3 * layout.feature_range.signed_bits)

    @override
    def list_beats(self) -> Beats:
        beats, point_count = super().list_beats(), self.skipped_point_count
        return (
            [*beats[1:point_count], beats[0], *beats[point_count:]] if self._uses_differences else beats[point_count:]
        )

    @property
    @override
    def port_map(self) -> dict[str, str]:
        if not self._uses_differences:
            return super().port_map
        input_ports = {"valid": "valid", "position": "positions(0)", "code": "codes(0)", "baseline": "baseline"}
        return input_ports | {"out_valid": "features_valid", "out_features": "features"}

    @property
    @override
    def first_layer(self) -> Dense:
        layer, point_count = self.model.layers[0], self._baseline_point_count
        if not self._uses_differences:
            return layer
        # Point i is point 0 minus feature i.
        weights = tuple(
            (sum(row[:point_count]), *(-weight for weight in row[1:point_count]), *row[point_count:])
            for row in layer.weights
        )
        return layer.model_copy(update={"weights": weights})

    @property
    @override
    def skipped_point_count(self) -> int:
        """The number of leading points that the window omits, because their charge is exactly 0."""
        return self._baseline_point_count if self._uses_differences or not self._baseline_weights.any() else 0

    @property
    def _point_range(self) -> Range:
        return self.model.conditioning.compute_point_range(self.model.input.adc)

    @property
    def _is_requantized(self) -> bool:
        feature_range = Range.union(self.stage.compute_ranges(self.model.conditioning, self.model.input.adc))
        return self.stage.shift > 0 or feature_range != self._point_range

    @property
    def _baseline_point_count(self) -> int:
        """The number of leading points that consist of the baseline's samples, or 0 if the window must have them."""
        conditioning = self.model.conditioning
        window, baseline = conditioning.window, conditioning.baseline
        if self.is_loadable or not baseline or conditioning.area or conditioning.alignment:
            return 0
        point_count, remainder = divmod(baseline.length, window.decimation)
        is_baseline = baseline.start == window.start and window.samples_per_point == window.decimation and not remainder
        return point_count if is_baseline and point_count <= window.points - 2 else 0

    @property
    def _baseline_weights(self) -> Floats:
        return self.model.layers[0].matrix[:, : self._baseline_point_count]

    @cached_property
    def _uses_differences(self) -> bool:
        """Whether the baseline's points have weights, and are linear in the baseline."""
        weights = self._baseline_weights
        is_linear = self.model.conditioning.window.decimation == 1 and not self._is_requantized
        return is_linear and bool(weights.any()) and bool(np.abs(weights.sum(axis=1)).max() <= INT16.high)
