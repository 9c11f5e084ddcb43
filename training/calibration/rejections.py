"""Fitting of the rules that reject clipped, too-small, piled-up and out-of-window pulses."""

import math

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.dataset import Dataset
from pulsesmith.model import Conditioning, Floats, Indices, Range, Records
from pulsesmith.model.stages.rejection import MAX_BLOCK, MAX_FLOOR, MAX_SLOPE, SLOPE_BITS, PileUp, Rejection
from pulsesmith.training.preparation.batches import map_batches
from pulsesmith.training.preparation.geometry import Geometry

_NOISE_SIGMAS, _SIGNIFICANT_PEAK_SIGMAS = 5, 15
# Ringing and reflections grow with the pulse, so a valley of this fraction of its height always passes.
_MIN_SLOPE = 0.02
_MIN_GROUP_SIZE = 10
_MIN_DISTINCT_HEIGHTS = 4


def estimate_saturation_code(peaks: Floats, rails: Range, sign: int) -> int:
    """Return the raw code at which pulses clip, or else the limit in `rails`. `peaks` are raw codes times `sign`."""
    max_peak = int(peaks.max())
    # A lower rail is 0 or minus a power of two, and an upper one is 1 below a power of two.
    is_rail_code = (max_peak + (sign > 0)).bit_count() <= 1 and (max_peak > 2**6 or (not max_peak and sign < 0))
    tie_count, distinct_count = np.count_nonzero(peaks == max_peak), len(np.unique(peaks)) - 1
    # If almost all other peaks are distinct, three equal peaks are significant. A pulser has only a few heights.
    max_tie_count = 2 if distinct_count > 0.9 * (len(peaks) - tie_count) else max(len(peaks) // 1000, 5)
    is_clipping_peak = (
        tie_count > max_tie_count and max_peak > np.median(peaks) and distinct_count >= _MIN_DISTINCT_HEIGHTS
    )
    return sign * max_peak if is_rail_code or is_clipping_peak else rails[sign > 0]


def fit_rejection(
    records: Records,
    labels: Indices,
    conditioning: Conditioning,
    geometry: Geometry,
    data: Dataset,
    is_measured: NDArray[np.bool_] | None = None,
    saturation: int | None = None,
    block_length: int | None = None,
) -> Rejection:
    """Fit rules that pass nearly all single pulses of every class. They use quantiles that pile-up does not shift.

    Args:
        records: The records to fit the rules to.
        labels: The class of each record.
        conditioning: The conditioning that the rules follow. Charges and valley depths depend on its window.
        geometry: The pulse geometry.
        data: The dataset, for the ADC's rails and the record length.
        is_measured: Marks the records that are not attenuated copies. Only those set the minimum charge.
        saturation: The code at which pulses clip; by default it is estimated from `records`.
        block_length: The length of the pile-up rule's blocks; by default it follows from the rise time.

    Returns:
        The rejection stage.
    """
    window, sign, baseline = conditioning.window, conditioning.sign, conditioning.baseline
    assert baseline
    # Shorter blocks resolve closer pulses, and cost more instructions.
    block_length = block_length or min(
        max(geometry.rise_time // 2, min(geometry.rise_time, 4), 2), MAX_BLOCK, window.stop - window.start
    )
    rule = PileUp(block=block_length, floor=0, slope=0)

    def measure_batch(batch: Records) -> Floats:
        pulse = conditioning(batch)
        return np.column_stack(
            [pulse.height, pulse.height - pulse.offset, pulse.charge, rule.compute_valley_depths(pulse, sign)]
        )

    heights, peaks, charges, valley_depths = map_batches(records, measure_batch).T
    sample_count = window.points * window.samples_per_point
    charge_noise = geometry.noise * math.sqrt(sample_count + sample_count**2 / baseline.length)
    measured_charges, measured_heights = (
        values if is_measured is None else values[is_measured] for values in (charges, heights)
    )
    noise_limit = min(_NOISE_SIGMAS * charge_noise, float(np.quantile(measured_charges, 0.9)) / 8)
    # However noisy a long window makes the charge, pulses with a clear peak are not noise.
    if len(significant_charges := measured_charges[measured_heights > _SIGNIFICANT_PEAK_SIGMAS * geometry.noise]):
        noise_limit = min(noise_limit, float(np.quantile(significant_charges, 0.002)) * 3 / 4)
    min_charge = max(float(np.quantile(measured_charges, 0.001)) * 3 / 4, noise_limit, 1)

    groups = labels * 32 + np.log2(np.maximum(heights, 1)).astype(int)
    group_heights, required_depths = [0.0], [_NOISE_SIGMAS * max(geometry.noise, 0.3) * math.sqrt(2 * block_length)]
    for group in np.flatnonzero(np.bincount(groups) >= min(_MIN_GROUP_SIZE, int(np.bincount(groups).max()))):
        median, upper_quartile = np.quantile(valley_depths[groups == group], [0.5, 0.75])
        # The deepest of many valleys has a Gumbel distribution, of which less than 0.1% exceeds this depth.
        required_depths.append(median + 9 * max(upper_quartile - median, 0.12 * median))
        group_heights.append(float(np.median(heights[groups == group]).clip(0)))
    slopes = block_length * np.geomspace(_MIN_SLOPE, 4, 60)
    floors = (np.array(required_depths) - slopes[:, None] * group_heights).max(axis=1)
    best_index = int(np.log(floors[:, None] + slopes[:, None] * group_heights[1:]).sum(axis=1).argmin())
    slope = min(math.ceil(slopes[best_index] * 2**SLOPE_BITS), MAX_SLOPE)
    return Rejection(
        saturation=estimate_saturation_code(peaks, data.rails, sign) if saturation is None else saturation,
        smallest_charge=math.ceil(min_charge),
        pile_up=PileUp(block=block_length, floor=min(math.ceil(floors[best_index]), MAX_FLOOR), slope=slope),
        anchors=geometry.compute_valid_anchors(conditioning, data.input.record_length),
    )
