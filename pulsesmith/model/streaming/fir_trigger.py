"""The reference implementation of the FIR on a stream: from ADC words, in blocks of any size, to events."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model.arithmetic import INT32
from pulsesmith.model.input import Adc
from pulsesmith.model.results import CLIPPED, STREAM_EVENT, Results
from pulsesmith.model.stages.conditioning import Conditioning
from pulsesmith.model.stages.fir import Fir, Pulses, find_runs
from pulsesmith.model.streaming.front_end import FIRST_RESTORED_SAMPLE, RESTORER_BLOCK_LENGTH, Coding
from pulsesmith.model.streaming.restorer import BaselineRestorer
from pulsesmith.model.streaming.thresholds import Thresholds

# A baseline-free sample, whether it belongs to a pulse, and whether its raw code reaches the saturation code.
POINT = np.dtype([("value", "<i4"), ("high", "?"), ("saturated", "?")])


class FirConditioner:
    """Subtracts the baseline, and marks the samples of pulses.

    With a restorer it processes complete blocks, so up to 31 words are buffered until the next call.
    """

    def __init__(self, fir: Fir, conditioning: Conditioning, adc: Adc) -> None:
        self._fir, self._adc, self._sign = fir, adc, conditioning.sign
        self._rail, self._fixed_baseline = adc.range[conditioning.sign < 0], conditioning.fixed_baseline
        self._restorer = fir.restorer and BaselineRestorer(fir.restorer.smoothing, fir.restorer.timeout)
        self._settling = fir.restorer.settling if fir.restorer else 0
        self._arm_time = max(FIRST_RESTORED_SAMPLE, self._settling)
        self._buffer: NDArray[np.int32] = np.empty(0, np.int32)
        self._is_high = False
        self.sample_count = 0

    @property
    def baseline(self) -> int | None:
        """The current baseline as a raw code, or None until it has settled."""
        if not self._restorer:
            return self._fixed_baseline
        return self._rail + self._sign * self._restorer.level if self.sample_count >= FIRST_RESTORED_SAMPLE else None

    def push(self, words: NDArray[Any], thresholds: Thresholds) -> NDArray[np.void]:
        """Process `words` with `thresholds`, and return the next samples as an array of `POINT`."""
        fir = self._fir.model_copy(update={"threshold": thresholds.threshold, "release": thresholds.release})
        samples = np.append(
            self._buffer, self._sign * (Coding().decode_words(words, self._adc).astype(np.int32) - self._rail)
        )
        samples, self._buffer = np.split(
            samples, [len(samples) - (len(samples) % RESTORER_BLOCK_LENGTH if self._restorer else 0)]
        )
        points = np.zeros(len(samples), POINT)
        points["saturated"] = samples >= self._sign * (fir.saturation - self._rail)
        if self._restorer:
            self._restore_blocks(
                self._restorer,
                fir,
                samples.reshape(-1, RESTORER_BLOCK_LENGTH),
                points.reshape(-1, RESTORER_BLOCK_LENGTH),
            )
        else:
            points["value"] = samples - self._sign * (self._fixed_baseline - self._rail)
            points["high"] = self._find_high_samples(fir, points["value"])
        self.sample_count += len(points)
        return points

    def _restore_blocks(
        self, restorer: BaselineRestorer, fir: Fir, blocks: NDArray[np.int32], points: NDArray[np.void]
    ) -> None:
        """Set the values and the high flags of `points`. The values stay 0 until there is a baseline."""
        levels, times = [], range(self.sample_count, self.sample_count + blocks.size, RESTORER_BLOCK_LENGTH)
        block_sums, peaks = blocks.sum(axis=1).tolist(), blocks.max(axis=1).tolist()
        for index, (time, block_sum, peak) in enumerate(zip(times, block_sums, peaks, strict=True)):
            was_armed, has_high_sample = self._arm_time <= time, False
            if self._is_high or peak > restorer.level + fir.threshold:
                points["high"][index] = is_high = self._find_high_samples(fir, blocks[index] - restorer.level)
                if has_high_sample := bool(is_high.any()):
                    self._arm_time = time + RESTORER_BLOCK_LENGTH - int(is_high[::-1].argmax()) + self._settling
            levels.append(restorer.level)
            restorer.add_block(block_sum, was_armed=was_armed, has_high_sample=has_high_sample)
        points["value"] = blocks - np.reshape(levels, (-1, 1))
        points["value"][: max(FIRST_RESTORED_SAMPLE - self.sample_count, 0) // RESTORER_BLOCK_LENGTH] = 0

    def _find_high_samples(self, fir: Fir, values: NDArray[np.int32]) -> NDArray[np.bool_]:
        # The prepended value restores the state at the end of the previous call.
        start, stop = fir.find_gates(np.append(float(fir.threshold + 1 if self._is_high else 0), values))
        toggles = np.zeros(len(values) + 2, np.bool_)
        toggles[start] = toggles[stop] = True
        is_high = np.logical_xor.accumulate(toggles[:-1])
        self._is_high = bool(is_high[-1])
        return is_high[1:]


class _OpenPulse(NamedTuple):
    """A pulse that continues after the evaluated points. Its start is an index into the stream."""

    measurements: Pulses
    is_saturated: bool


class FirTrigger:
    """The state of the FIR on a stream. A point is evaluated once the `lookahead` later points have arrived."""

    def __init__(self, fir: Fir, conditioning: Conditioning, adc: Adc) -> None:
        self._fir, self._conditioner = fir, FirConditioner(fir, conditioning, adc)
        # At any baseline, a pulse also saturates at the height at which it saturated in training.
        self._headroom = conditioning.sign * (fir.saturation - conditioning.fixed_baseline)
        self.live_count = 0
        """The number of evaluated samples at which a pulse would have started and given an event."""
        self.missed_count = 0
        """The number of pulses that started in a dead time."""
        # The next point to evaluate is at index `peak_tap_index` of `_points`, and at `_time` in the stream.
        self._points, self._time = np.zeros(fir.peak_tap_index, POINT), 0
        self._dead_time_end = FIRST_RESTORED_SAMPLE if fir.restorer else 0
        self._was_high = False
        self._open_pulse: _OpenPulse | None = None

    @property
    def sample_count(self) -> int:
        """The number of processed samples, excluding those of an incomplete block."""
        return self._conditioner.sample_count

    @property
    def baseline(self) -> int | None:
        """The current baseline as a raw code, or None until it has settled."""
        return self._conditioner.baseline

    def push(self, words: NDArray[Any], thresholds: Thresholds) -> Results:
        """Process `words` with `thresholds`, and return the events that they complete as an array of `STREAM_EVENT`."""
        fir = self._fir
        self._points = np.concatenate([self._points, self._conditioner.push(words, thresholds)])
        if (point_count := len(self._points) - fir.taps + 1) <= 0:
            return np.empty(0, STREAM_EVENT)
        is_high = self._points["high"][fir.peak_tap_index : fir.peak_tap_index + point_count + 1]
        start, stop = find_runs(is_high[:-1])
        # No sample that follows a high one is live, nor any in a dead time.
        is_dead = np.append(self._was_high, is_high[: point_count - 1])
        is_dead[: max(self._dead_time_end - self._time, 0)] = True
        pulses, is_saturated = self._measure_pulses(start, stop)
        self._was_high, self._open_pulse = bool(is_high[-2]), None
        if is_high[-2:].all():
            self._open_pulse = _OpenPulse(Pulses._make(column[-1:] for column in pulses), bool(is_saturated[-1]))
            pulses, is_saturated, stop = Pulses._make(column[:-1] for column in pulses), is_saturated[:-1], stop[:-1]

        events = fir.classify_pulses(pulses, np.where(is_saturated, 0, self._headroom)).astype(STREAM_EVENT)
        events["time"] = pulses.start
        is_accepted = pulses.start >= self._dead_time_end
        is_discharge = events["reason"] == CLIPPED if fir.discharge is None else events["label"] == fir.discharge
        for index in np.flatnonzero(is_discharge):
            if is_accepted[index]:
                self._dead_time_end = self._time + int(stop[index]) + thresholds.dead_time
                is_accepted[index + 1 : np.searchsorted(pulses.start, self._dead_time_end)] = False
                is_dead[stop[index] : self._dead_time_end - self._time] = True
        self.live_count += point_count - int(is_dead.sum())
        self.missed_count += len(events) - int(is_accepted.sum())
        self._points, self._time = self._points[point_count:].copy(), self._time + point_count
        return events[is_accepted]

    def _measure_pulses(self, start: NDArray[np.intp], stop: NDArray[np.intp]) -> tuple[Pulses, NDArray[np.bool_]]:
        """Return the pulses `start:stop`, and whether each saturates. The first may continue the open pulse."""
        offset = self._fir.peak_tap_index
        pulses = self._fir.measure_pulses(self._points["value"].astype(np.float64), start + offset, stop + offset)
        pulses = pulses._replace(start=start + self._time)
        saturated_times = np.flatnonzero(self._points["saturated"]) - offset
        is_saturated = np.searchsorted(saturated_times, stop) > np.searchsorted(saturated_times, start)
        if self._open_pulse:
            open_pulse = self._open_pulse.measurements
            pulses.start[0] = open_pulse.start[0]
            pulses.height[0] = max(pulses.height[0], open_pulse.height[0])
            pulses.charge[0] = min(pulses.charge[0] + open_pulse.charge[0], INT32.high)
            pulses.correlations[0] = np.maximum(pulses.correlations[0], open_pulse.correlations[0])
            is_saturated[0] |= self._open_pulse.is_saturated
        return pulses, is_saturated
