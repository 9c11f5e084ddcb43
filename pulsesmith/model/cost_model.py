"""An estimate of a model's instruction count, which `auto` reports before any firmware exists."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from pulsesmith.model.stages.conditioning import Conditioning
from pulsesmith.model.stages.gates import Gates
from pulsesmith.model.stages.registry import Features
from pulsesmith.model.stages.spectrum import Spectrum

# The pile-up rule is fitted later. Its blocks have 4 or more samples and grow with the pulse, so few windows have more.
_MAX_PILE_UP_BLOCKS = 50


class _FeatureCost(NamedTuple):
    instruction_count: int
    feature_count: int
    instructions_per_unit: int
    """The overhead of each unit in the dense layers that follow."""


def _estimate_gates_cost(conditioning: Conditioning, gates: Gates) -> _FeatureCost:
    window, feature_count = conditioning.window, len(gates.ranges)
    return _FeatureCost(window.stop - window.start + 11 * feature_count, feature_count, 7)


def _estimate_spectrum_cost(conditioning: Conditioning, spectrum: Spectrum) -> _FeatureCost:
    window = conditioning.window
    summing_cost = window.points * (window.samples_per_point + 4) * (window.samples_per_point > 1)
    transform_cost = 13 * spectrum.size + (20 if spectrum.bin_count else 10) * spectrum.count
    return _FeatureCost(summing_cost + 3 * window.points + transform_cost, spectrum.count, 20)


def _estimate_default_cost(conditioning: Conditioning, features: Features) -> _FeatureCost:
    """Assume one feature for each input value, at the cost of a load, an operation and a store."""
    input_width = features.get_input_width(conditioning)
    return _FeatureCost(3 * input_width, input_width, 7)


_FEATURE_COSTS: dict[str, Callable[[Conditioning, Any], _FeatureCost]] = {
    "gates": _estimate_gates_cost,
    "spectrum": _estimate_spectrum_cost,
}


def estimate_instructions(conditioning: Conditioning, features: Features, units: Sequence[int]) -> int:
    """Return the estimated instructions per event of the generated C on Cortex-M4.

    `conditioning` and `features` are the model's stages, and `units` is the output count of each layer. The error is
    within 20% for the kinds in `_FEATURE_COSTS`; other kinds get a coarse default.
    """
    window, alignment = conditioning.window, conditioning.alignment
    span = window.stop - window.start
    total = 100 + (conditioning.baseline.length if conditioning.baseline else 0)
    if alignment:
        # A window that cannot shift needs no anchor. One that starts at sample 0 usually fills the record.
        has_edge_search = alignment.edge and alignment.max_shift and window.start
        total += (10 if has_edge_search else 2) * (alignment.stop - alignment.start)
        total += span + 6 * min(span // 4, _MAX_PILE_UP_BLOCKS)
    cost = _FEATURE_COSTS.get(features.kind, _estimate_default_cost)(conditioning, features)
    layer_costs = (
        output_count * (cost.instructions_per_unit + 3 * input_count // 4)
        for input_count, output_count in pairwise([cost.feature_count, *units])
    )
    return total + cost.instruction_count + sum(layer_costs)
