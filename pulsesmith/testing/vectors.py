"""Test records that all targets share: corner cases of the arithmetic, and random inputs."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.arithmetic import Floats
from pulsesmith.model.input import Records
from pulsesmith.model.model import Model
from pulsesmith.model.stages.feature_stage import build_sign_masks
from pulsesmith.model.stages.fir import Fir
from pulsesmith.model.stages.rejection import Rejection

# Long records get fewer vectors of each kind, which bounds memory and time.
_SAMPLES_PER_KIND = 2**21
_SELFTEST_SAMPLES = 2**14
_MAX_IMPULSE_COUNT = 1024
_MAX_SWEPT_ANCHORS = 96
_MAX_BOUNDARY_PAIRS = 8
_BISECTION_BITS = 26


def worst_cases(model: Model) -> Records:
    """Generate the corner cases of a model's arithmetic.

    They include both rails, zeros, alternating extremes, impulses, tones, ties, the limits of each rule, and the inputs
    that maximise each sum of the first layer.

    Args:
        model: The model to test.

    Returns:
        Records of ADC codes, one per row. The same model always gives the same records.
    """
    low, high = model.input.adc.range
    middle = (low + high + 1) // 2
    groups = [_generate_basic_patterns(model)]
    for shapes in _iter_window_shapes(model):
        shapes = shapes[:: -(-len(shapes) * model.input.record_length // _SAMPLES_PER_KIND)]
        for level, height in ((low, high - low), (high, low - high), (middle, high - middle), (middle, -1)):
            groups.append(_embed_in_records(model, shapes * height, level))
    if model.fir:
        groups.append(_generate_fir_corner_cases(model, model.fir))
    if model.conditioning.alignment:
        groups += [_generate_height_sweep(model), _generate_parabolic_rise(model), _generate_anchor_sweep(model)]
    if model.rejection:
        groups.append(_generate_rejection_corner_cases(model, model.rejection))
    return np.concatenate([*groups, *_generate_anchor_limits(model), *_generate_class_boundaries(model)])


def random_records(model: Model, count: int, seed: int = 0) -> Records:
    """Generate random records for a model.

    The rows cycle through uniform noise over the ADC's range, random rails, Gaussian noise of any amplitude, and noisy
    pulses of any height.

    Args:
        model: The model to test.
        count: The number of records.
        seed: The random seed.

    Returns:
        Records of ADC codes, one per row.
    """
    rng = np.random.default_rng(seed)
    low, high = model.input.adc.range
    length, window = model.input.record_length, model.conditioning.window
    records = rng.integers(low, high + 1, size=(count, length), dtype=model.input.adc.dtype)
    records[1::4] = np.where(records[1::4] % 2, high, low)

    def sample_log_uniform(rows: Records, min_value: float, max_value: float) -> Floats:
        return np.exp(rng.uniform(np.log(min_value), np.log(max_value), (len(rows), 1)))

    def fill_rows(rows: Records, signal: Floats | float, noise: Floats) -> None:
        levels = rng.uniform(low, high, (len(rows), 1))
        if not model.conditioning.baseline:
            levels[:] = model.conditioning.fixed_baseline
        rows[:] = np.clip(np.rint(levels + signal + noise * rng.standard_normal(rows.shape)), low, high)

    noise_rows, pulse_rows, window_length = records[2::4], records[3::4], window.stop - window.start
    fill_rows(noise_rows, 0, sample_log_uniform(noise_rows, 0.1, high - low))
    delays = np.arange(length) - window.start - rng.uniform(0, window_length / 2, (len(pulse_rows), 1))
    shapes = (delays >= 0) * np.exp(-np.abs(delays) / sample_log_uniform(pulse_rows, 0.5, window_length))
    fill_rows(
        pulse_rows,
        model.conditioning.sign * sample_log_uniform(pulse_rows, 2, high - low) * shapes,
        sample_log_uniform(pulse_rows, 0.1, 4),
    )
    return records


def generate_selftest_records(model: Model) -> Records:
    """Return up to 16 records for `model`, few enough for a small flash.

    Noisy pulses come first because, unlike flat records, they excite every FFT bin.
    """
    record_count = min(max(_SELFTEST_SAMPLES // model.input.record_length, 1), 16)
    random_rows, patterns = random_records(model, 8), _generate_basic_patterns(model)
    boundary_records = [*_generate_anchor_limits(model)[:1], *_generate_class_boundaries(model)[:2]]
    return np.concatenate([random_rows[3::4], *boundary_records, random_rows[:3], patterns])[:record_count]


def _generate_basic_patterns(model: Model) -> Records:
    low, high = model.input.adc.range
    indices = np.arange(model.input.record_length)
    rows = [np.full(len(indices), level) for level in (low, high, 0, (low + high) // 2)]
    for run_length in sorted({1, 2, 3, 4, model.conditioning.window.decimation}):
        is_odd_run = indices // run_length % 2
        # Steps of one code put the baseline's mean on a tie.
        for even_level, odd_level in ((low, high), (high, low), (low, low + 1), (high, high - 1)):
            rows.append(np.where(is_odd_run, odd_level, even_level))
    return np.array(rows, dtype=model.input.adc.dtype)


def _iter_window_shapes(model: Model) -> Iterator[Floats]:
    """Yield groups of window shapes, with values from -1 to 1."""
    point_count = model.conditioning.window.points
    # The FIR is shift-invariant, so a few positions suffice.
    positions = np.arange(0, point_count, -(-point_count // (8 if model.fir else _MAX_IMPULSE_COUNT)))
    impulses = (positions[:, None] == np.arange(point_count)).astype(np.float64)
    yield np.ones((1, point_count))
    # An impulse puts the entire area into every bin; a doublet has no charge.
    yield impulses
    yield (impulses - impulses[::-1])[: len(positions) // 2]
    if model.fir:
        yield _pad_or_crop(build_sign_masks(np.array(model.fir.templates)), point_count)
    else:
        yield from model.features.generate_test_shapes(model.conditioning, model.layers[0].matrix)


def _pad_or_crop(rows: Floats, length: int) -> Floats:
    return np.pad(rows, [(0, 0), (0, length)])[:, :length]


def _generate_fir_corner_cases(model: Model, fir: Fir) -> Records:
    """Return spikes, steps and both templates, at heights within one code of each threshold."""
    conditioning, level = model.conditioning, model.conditioning.fixed_baseline
    headroom = conditioning.sign * (fir.saturation - level)
    heights = np.add.outer([fir.threshold, fir.release, fir.tie_height, headroom], [-1, 0, 1]).ravel()
    templates = np.array(fir.templates, dtype=np.float64)
    templates -= templates.min(axis=1, keepdims=True)
    shapes = np.concatenate([np.tri(fir.taps)[[0, 1]], templates / np.maximum(templates.max(axis=1, keepdims=True), 1)])
    pulses = (heights[:, None, None] * shapes).reshape(-1, fir.taps)
    # After a first point that starts the pulse, these heights test the release threshold instead.
    triggered_pulses = np.concatenate([np.full((len(pulses), 1), fir.threshold + 1), pulses], axis=1)
    points = np.concatenate([_pad_or_crop(rows, conditioning.window.points) for rows in (pulses, triggered_pulses)])
    return _embed_in_records(model, conditioning.sign * points, level)


def _generate_height_sweep(model: Model) -> Records:
    """Return noiseless single and double pulses at the nominal anchor, whose heights cover every segment of a cut."""
    conditioning, (low, high) = model.conditioning, model.input.adc.range
    assert conditioning.alignment
    window = conditioning.window
    time = np.arange(window.points) - (conditioning.alignment.nominal - window.start) // window.decimation
    shapes = [(time >= 0) * np.exp(-np.abs(time) * rate / window.points) for rate in (1, 4, 30)]
    shapes.append(shapes[-1] + np.roll(shapes[-1], window.points // 3) / 8)
    heights = np.geomspace(1, high - low, 4 * model.input.adc.bits)
    points = (heights[:, None, None] * np.array(shapes)).reshape(-1, window.points)
    return _embed_in_records(model, conditioning.sign * points, _get_baseline_level(model))


def _generate_parabolic_rise(model: Model) -> Records:
    """Return a parabolic rise through the searched samples, which updates the peak and the anchor at every sample."""
    conditioning, level, adc = model.conditioning, _get_baseline_level(model), model.input.adc
    assert conditioning.alignment
    start, stop = conditioning.alignment.start, conditioning.alignment.stop
    time = np.arange(model.input.record_length)
    height = abs(adc.range[conditioning.sign > 0] - level) // 2
    pulse = np.rint(height * np.clip((time - start) / (stop - start), 0, 1) ** 2)
    records: Records = np.clip(level + conditioning.sign * pulse, *adc.range).astype(adc.dtype)[None]
    return records


def _generate_rejection_corner_cases(model: Model, rejection: Rejection) -> Records:
    """Return flat pulses that start at the nominal anchor and lie within one unit of the limit of each rule."""
    conditioning, level, block_length = model.conditioning, _get_baseline_level(model), rejection.pile_up.block
    assert conditioning.alignment
    window, time = conditioning.window, np.arange(model.input.record_length)
    start, offsets = max(conditioning.alignment.nominal, window.start), np.array([-1, 0, 1])
    last_block_start = window.stop - block_length

    def distribute_sums(totals: Floats, first: int, stop: int) -> Floats:
        width = max(stop - first, 1)
        return ((time >= first) & (time < stop)) * ((totals[:, None] + stop - 1 - time) // width)

    headroom = conditioning.sign * (rejection.saturation - level)
    heights = np.rint(np.geomspace(1, max(headroom - 1, 1), 12))
    plateau = (time >= start) & (time < last_block_start - block_length)
    valley_depths = np.add.outer(rejection.pile_up.compute_depth_limits(heights), offsets).ravel()
    pulses = [
        np.outer(headroom + offsets, plateau | (time == conditioning.alignment.nominal)),
        distribute_sums(rejection.smallest_charge + offsets, start, window.stop),
        np.outer(heights.repeat(len(offsets)), plateau)
        + distribute_sums(valley_depths, last_block_start, last_block_start + block_length),
    ]
    return _convert_to_records(model, np.concatenate(pulses))


def _generate_anchor_sweep(model: Model) -> Records:
    """Return pulses that start at each searched sample. Their first three samples are equal, so the peak is a tie."""
    alignment = model.conditioning.alignment
    assert alignment
    # An odd stride reaches every lane of a vectorised search.
    anchors = np.arange(alignment.start, alignment.stop, (alignment.stop - alignment.start) // _MAX_SWEPT_ANCHORS | 1)
    delays = np.arange(model.input.record_length) - anchors[:, None]
    return _convert_to_records(model, np.rint(_compute_max_height(model) * (delays >= 0) / np.maximum(delays - 1, 1)))


def _generate_anchor_limits(model: Model) -> list[Records]:
    """Return steps at and just outside the limits of `rejection.anchors`: alone, then with each prior reason."""
    if not (model.rejection and model.rejection.anchors):
        return []
    (min_anchor, max_anchor), height = model.rejection.anchors, _compute_max_height(model)
    delays = np.arange(model.input.record_length) - np.c_[[min_anchor - 1, min_anchor, max_anchor, max_anchor + 1]]
    steps, block = delays >= 0, model.rejection.pile_up.block
    notched_steps = steps * np.where(delays // (2 * block) == 2, 0.25, 1)
    pulses = (height * steps, (height + 1) * steps, delays == 0, np.rint(height * notched_steps))
    return [_convert_to_records(model, pulse.astype(np.float64)) for pulse in pulses]


def _generate_class_boundaries(model: Model) -> list[Records]:
    """With a `decision.background`, return pairs of records on both sides of the cut or of a tie between classes.

    Bisection between records of two classes ends at two that differ by about one code in one sample.
    """
    if model.decision.kind != "margin" or model.decision.background is None:
        return []
    candidates = random_records(model, 64)
    if model.conditioning.alignment:
        candidates = np.concatenate([_generate_height_sweep(model), candidates])
    # Accepted records come first, because a rejection hides the label.
    candidates = candidates[np.argsort(model.reference(candidates)["reason"] > 0, kind="stable")]
    classifier = model.model_copy(update={"rejection": None})
    labels, indices = np.unique(classifier.reference(candidates)["label"], return_index=True)
    endpoints = candidates[indices[np.argsort(labels != model.decision.background, kind="stable")]].astype(np.int64)
    pairs = list(islice(combinations(endpoints, 2), _MAX_BOUNDARY_PAIRS))
    if not pairs:
        return []
    start_records, end_records = np.swapaxes(pairs, 0, 1)
    dither = np.random.default_rng(0).integers(2**_BISECTION_BITS, size=model.input.record_length)

    def interpolate_records(fractions: NDArray[np.int64]) -> Records:
        records: Records = (
            start_records + ((end_records - start_records) * fractions[:, None] + dither >> _BISECTION_BITS)
        ).astype(candidates.dtype)
        return records

    fractions = np.zeros(len(pairs), dtype=np.int64)
    start_labels = classifier.reference(start_records)["label"]
    for bit in reversed(range(_BISECTION_BITS)):
        fractions += 2**bit * (classifier.reference(interpolate_records(fractions + 2**bit))["label"] == start_labels)
    return list(np.stack([interpolate_records(fractions), interpolate_records(fractions + 1)], axis=1))


def _compute_max_height(model: Model) -> int:
    """Return the maximum unclipped height above `_get_baseline_level`."""
    sign = model.conditioning.sign
    saturation = model.rejection.saturation if model.rejection else model.input.adc.range[sign > 0]
    return max(sign * (saturation - _get_baseline_level(model)) - 1, 1)


def _convert_to_records(model: Model, pulses: Floats) -> Records:
    """Return records that hold `pulses` above `_get_baseline_level`, saturated to the ADC's range."""
    codes = np.clip(_get_baseline_level(model) + model.conditioning.sign * pulses, *model.input.adc.range)
    records: Records = codes.astype(model.input.adc.dtype)
    return records


def _get_baseline_level(model: Model) -> int:
    """Return the baseline code that leaves the maximum headroom for a pulse."""
    conditioning = model.conditioning
    return model.input.adc.range[conditioning.sign < 0] if conditioning.baseline else conditioning.fixed_baseline


def _embed_in_records(model: Model, points: Floats, level: int) -> Records:
    """Return records whose window holds `points` above a noiseless baseline at `level`."""
    window, baseline, adc = model.conditioning.window, model.conditioning.baseline, model.input.adc
    records: Records = np.full((len(points), model.input.record_length), level, dtype=adc.dtype)
    codes = np.clip(np.rint(level + points), *adc.range)
    for offset in range(window.samples_per_point):
        records[:, window.start + offset : window.stop : window.decimation] = codes
    if baseline:
        records[:, baseline.start : baseline.stop] = level
    return records
