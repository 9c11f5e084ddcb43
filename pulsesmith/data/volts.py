"""Conversion of volts to ADC codes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data.readers.base import Block, DataFile
from pulsesmith.data.rounding import compute_three_digit_resolution
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Floats

VOLTS_HINT = "if these are volts, give the size of a code with --volts-per-code"
_STEP_TOLERANCE = 0.2  # The fraction of a step that is allowed for values printed with few digits.
_MIN_LEVEL_COUNT, _MIN_ADJACENT_LEVEL_COUNT = 6, 3
_MIN_SAMPLES_PER_LEVEL, _MAX_SPARSE_LEVELS, _MAX_GAP_DIVISOR = 8, 32, 8
_CONSTANT_CHANNEL_STEP_VOLTS = 1e-3


def has_mostly_fractions(values: NDArray[Any]) -> bool:
    """Return whether over a third of the distinct `values` are fractional, as for volts and unlike damaged codes."""
    levels = np.unique(values[np.isfinite(values)])
    return bool(levels.size and np.mean(levels != np.rint(levels)) > 1 / 3)


@dataclass
class Scale:
    """Converts the floats of one channel to codes when called. If `step` is None, they must already be codes."""

    step: float | None = None
    unit: float | None = None
    shift: int = 0
    """The code of 0 V, if the samples fit into 16 bits only with an offset."""

    @classmethod
    def from_blocks(cls, file: DataFile, blocks: list[Block]) -> Scale:
        """Return the instrument's scale, estimated from the first `blocks` of a channel. Warn about it for `file`."""
        unit = blocks[0].unit
        levels = np.unique(np.concatenate([np.unique(_convert_to_unit(block, unit)) for block in blocks]))
        levels = levels[np.isfinite(levels)]
        if not (has_mostly_fractions(levels) or (unit is not None and (levels != np.rint(levels)).any())):
            return cls()
        levels = levels[np.diff(levels, prepend=-np.inf) > 1e-6 * np.abs(levels).max()]  # 5.999999999999999 is 6.
        step = _estimate_step(levels) or _find_step_of_rounded_levels(levels)
        sample_count = sum(block.samples.size for block in blocks)
        if step is None and len(levels) <= min(sample_count // _MIN_SAMPLES_PER_LEVEL, _MAX_SPARSE_LEVELS):
            step = _find_sparse_step(levels, unit)
        if step is None:
            return cls()
        low, high = np.rint(levels[[0, -1]] / step)
        shift = 0 if file.selection.zero_code or _is_within_16_bits(low, high) else -round((low + high) / 2)
        file.warn(
            f"its samples are not ADC codes, so the step between their levels, {_format_step(step, unit)}, is used as "
            f"one code{f', and 0 V as code {shift:,}' if shift else ''}: give the step of the firmware's ADC "
            "with --volts-per-code"
        )
        return cls(step, unit, shift)

    def __call__(self, file: DataFile, block: Block) -> Block:
        user_step, values = file.selection.step, block.samples
        if not np.isfinite(values).all() or not (user_step or self.step):
            return block  # Sample validation reports any invalid value.
        if user_step:
            step, block = user_step.convert_to_unit(block.unit), replace(block, unit=block.unit or user_step.unit)
            codes = np.rint(values.astype(np.float64) / step)
            if np.ptp(codes) < 2 and len(np.unique(values)) > 4 * _MIN_LEVEL_COUNT:
                raise PulsesmithError(
                    f"the code step {step:g} is too large for samples that span only {np.ptp(values):g}: write "
                    "--volts-per-code in the unit that the file uses"
                )
        else:
            assert self.step is not None
            step = self.step if self.unit is None or block.unit is None else self.step * self.unit / block.unit
            levels = values.astype(np.float64) / step
            # The grid need not include 0 V. Use a level near it as code 0; the constant 0.27 avoids ties for common
            # offsets.
            levels -= (levels.flat[np.abs(levels).argmin()] + 0.27) % 1 - 0.27
            codes = np.rint(levels)
            errors = np.abs(levels - codes)
            is_off_grid = errors > 2 * _STEP_TOLERANCE
            if is_off_grid.any() and not _is_rounding_error(values[is_off_grid], errors[is_off_grid] * step):
                raise PulsesmithError(
                    f"the samples deviate from the step of {_format_step(step, block.unit)} of the earlier ones, as "
                    "after a range change: give the size of a code with --volts-per-code"
                )
        codes += file.selection.zero_code + self.shift
        low, high = codes.min(), codes.max()
        if not _is_within_16_bits(low, high):
            raise PulsesmithError(
                f"at {_format_step(step, block.unit)} per code, the codes range from {low:.6g} to {high:.6g}, beyond "
                "16 bits: give a larger --volts-per-code, or an offset with --zero-code"
            )
        return replace(block, samples=codes.astype(np.int32), step=step)


def _is_within_16_bits(low: float, high: float) -> bool:
    return low >= -(2**15) and high < (2**15 if low < 0 else 2**16)


def _find_sparse_step(levels: Floats, unit: float | None) -> float | None:
    """Return the largest step whose grid holds the few sorted levels of an idle channel or a square wave."""
    if len(levels) == 1:
        return unit and _CONSTANT_CHANNEL_STEP_VOLTS / unit
    gaps = np.diff(levels)
    for divisor in range(1, _MAX_GAP_DIVISOR + 1):
        counts = np.rint(gaps / gaps.min() * divisor)
        step = float(gaps.sum() / counts.sum())
        if counts.sum() < 2**16 and np.abs(np.cumsum(gaps / step - counts)).max() <= _STEP_TOLERANCE / (2 * divisor):
            return step
    return None


def _find_step_of_rounded_levels(levels: Floats) -> float | None:
    """Return the step of the levels below the top decade, in which three digits may be too few to resolve it."""
    if not levels.size or (resolution := compute_three_digit_resolution(levels)) is None:
        return None
    return _estimate_step(levels[resolution < resolution.max()])


def _is_rounding_error(values: NDArray[Any], errors: Floats) -> bool:
    """Return whether printing `values` with three significant digits explains their `errors`."""
    resolution = compute_three_digit_resolution(values.astype(np.float64))
    return resolution is not None and bool((errors <= 0.55 * resolution).all())


def _convert_to_unit(block: Block, unit: float | None) -> Floats:
    return block.samples.astype(np.float64) * (block.unit / unit if block.unit and unit else 1)


def _estimate_step(levels: Floats) -> float | None:
    """Return the spacing of a grid that contains all sorted `levels`, or None if they do not determine one."""
    if len(levels) < _MIN_LEVEL_COUNT:
        return None
    gaps = np.diff(levels)
    step = gaps.min()
    if (gaps < 1.5 * step).sum() < _MIN_ADJACENT_LEVEL_COUNT or np.ptp(levels) > 2**17 * step:
        return None
    # Short gaps determine the step accurately enough to count the steps in longer gaps.
    for max_gap_steps in 1.5 * 2.0 ** np.arange(18):
        short_gaps = gaps[gaps < max_gap_steps * step]
        step = short_gaps.sum() / max(np.rint(short_gaps / step).sum(), 1)
    codes = np.concatenate([[0], np.cumsum(np.rint(gaps / step))])
    step, offset = np.polyfit(codes, levels, 1)
    return float(step) if np.abs(codes * step + offset - levels).max() <= _STEP_TOLERANCE * step else None


def _format_step(step: float, unit: float | None) -> str:
    return f"{step:.5g}" if unit is None else f"{step * unit * 1e3:.5g} mV"
