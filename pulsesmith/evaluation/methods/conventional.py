"""Tuning of the conventional methods that Ai et al. use as baselines: their parameters and their sign."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from pulsesmith.dsp.traces import Traces
from pulsesmith.evaluation.methods.charge_comparison import ChargeComparison, find_best_ratio
from pulsesmith.evaluation.methods.pulse_coupled import (
    FiringCounts,
    compute_ladder_gradient,
    count_ladder_firings,
    count_pcnn_firings,
)
from pulsesmith.evaluation.methods.shape_indices import (
    compute_falling_edge_slope,
    compute_fci,
    compute_frequency_gradient,
    compute_zero_crossing_time,
    normalize_min_max,
)
from pulsesmith.evaluation.methods.timing import compute_pulse_times
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.model import Floats, Indices
from pulsesmith.model.batches import iter_batches

type _IndexFunction = Callable[..., Floats]
type _ParameterGrid = Iterable[tuple[float, ...]]

_MAX_TUNING_EVENTS = 20_000
_MAX_TUNING_VALUES = 2**22
# The pulse-coupled networks were designed for about 130 samples, so longer pulses are averaged down to that length.
_PRE_PEAK_POINTS, _MAX_POST_PEAK_POINTS = 8, 123
_MAX_BATCH_NEURONS = 2**15


class TunedIndex(NamedTuple):
    """The output of a tuned method."""

    scores: Floats
    """A score for each event, which is higher for the signal."""
    settings: str
    """A description of the tuned parameters."""


@dataclass(frozen=True)
class ConventionalTuner:
    """Tunes the conventional methods on one set of pulses.

    Each `tune_*` method reads only the labels at `training_indices`, and returns scores for all events.
    """

    traces: Traces
    is_signal: NDArray[np.bool_]

    def tune_energy(self, training_indices: Indices) -> TunedIndex:
        """Return the charge, which has no shape information. Only its sign is tuned on `training_indices`."""
        start, stop = self.traces.mean_pulse.onset, self.traces.mean_pulse.end
        charges = self.traces.map_batches(lambda pulses: pulses[:, start:stop].sum(axis=1))
        return self._orient_scores(charges, training_indices, f"sum of samples {start}:{stop}")

    def tune_charge_comparison(self, training_indices: Indices) -> TunedIndex:
        """Return tail over total, with the timing and the gates tuned on `training_indices` as in `evaluate`."""
        event_indices = self._subsample_events(training_indices, 2 * _MAX_TUNING_VALUES // self.traces.length)
        method = ChargeComparison.tune(self.traces[event_indices], self.is_signal[event_indices])
        return self._orient_scores(self.traces.map_batches(method), training_indices, str(method))

    def tune_fci(self, training_indices: Indices) -> TunedIndex:
        """Return the FCI, with the band edges tuned on `training_indices`."""
        event_indices = self._subsample_events(training_indices, 4 * _MAX_TUNING_VALUES // self.traces.length)
        moduli = np.abs(scipy.fft.rfft(self.traces[event_indices]))
        start, split, stop = find_best_ratio(moduli, self.is_signal[event_indices])
        scores = self.traces.map_batches(partial(compute_fci, start=start, split=split, stop=stop))
        settings = f"bins {start}:{split} over bins {start}:{stop} of a {self.traces.length}-point FFT"
        return self._orient_scores(scores, training_indices, settings)

    def tune_zero_crossing(self, training_indices: Indices) -> TunedIndex:
        """Return the zero-crossing time, with the shaping time and the start level tuned on `training_indices`."""
        grid = product(np.geomspace(0.7, self.traces.length / 2, 14).round(1).tolist(), (0.2, 0.5))
        settings_format = "shaping time {:g} samples, start at {:.0%} of the peak height"
        return self._tune_on_samples(compute_zero_crossing_time, grid, training_indices, settings_format)

    def tune_feps(self, training_indices: Indices) -> TunedIndex:
        """Return the falling-edge slope, with both levels tuned on `training_indices`."""
        level_pairs = product((0.95, 0.9, 0.8, 0.6, 0.4, 0.2), (0.8, 0.6, 0.4, 0.2, 0.1, 0.05, 0.02))
        grid = [(upper_level, lower_level) for upper_level, lower_level in level_pairs if upper_level > lower_level]
        settings_format = "slope from {:.0%} to {:.0%} of the peak height"
        return self._tune_on_samples(compute_falling_edge_slope, grid, training_indices, settings_format)

    def tune_fga(self, training_indices: Indices) -> TunedIndex:
        """Return the frequency gradient, with the FFT length and the bin tuned on `training_indices`."""
        grid = product([_PRE_PEAK_POINTS + offset for offset in self._peak_offsets], (1, 2, 3, 5, 8))
        settings_format = "bin {1} of a {0}-point FFT"
        return self._tune_on_points(compute_frequency_gradient, self._points, grid, training_indices, settings_format)

    def tune_pcnn(self, training_indices: Indices) -> TunedIndex:
        """Return the PCNN's firing count in a range after the peak, which is tuned on `training_indices`."""

        def sum_firings(firing_counts: FiringCounts, start: int, stop: int) -> Floats:
            return np.asarray(firing_counts[:, _PRE_PEAK_POINTS:][:, start:stop].sum(axis=1), dtype=float)

        grid = [(start, stop) for start, stop in product((0, *self._peak_offsets), self._peak_offsets) if start < stop]
        settings_format = "firing count in points {}:{} after the peak"
        return self._tune_on_points(sum_firings, self._pcnn_firing_counts, grid, training_indices, settings_format)

    def tune_ladder_gradient(self, training_indices: Indices) -> TunedIndex:
        """Return the ladder gradient, with the end point of the slope tuned on `training_indices`."""
        grid = [(_PRE_PEAK_POINTS, occurrence_number) for occurrence_number in (1, 2, 3, 5, 8, 13, 20, 40)]
        settings_format = "slope from the peak to occurrence {1} of the modal firing count"
        return self._tune_on_points(
            compute_ladder_gradient, self._ladder_firing_counts, grid, training_indices, settings_format
        )

    @cached_property
    def _point_layout(self) -> tuple[int, int]:
        """The number of samples that are averaged into a point, and the number of points from the peak on."""
        mean_pulse = self.traces.mean_pulse
        tail_length = max(2 * (mean_pulse.end - mean_pulse.peak), _MAX_POST_PEAK_POINTS)
        sample_count = min(self.traces.length - mean_pulse.peak, tail_length)
        samples_per_point = max(round(sample_count / _MAX_POST_PEAK_POINTS), 1)
        return samples_per_point, int(np.clip(sample_count // samples_per_point, 2, _MAX_POST_PEAK_POINTS))

    @property
    def _peak_offsets(self) -> list[int]:
        """Logarithmically spaced distances from the peak, in points."""
        return sorted(set(np.geomspace(1, self._point_layout[1], 12).round().astype(int).tolist()))

    @cached_property
    def _points(self) -> Floats:
        """The pulses, scaled from 0 to 1, aligned on their peaks and averaged into points. float32 saves memory."""
        samples_per_point, post_peak_count = self._point_layout
        offsets = np.arange(-_PRE_PEAK_POINTS * samples_per_point, post_peak_count * samples_per_point)
        offsets -= samples_per_point // 2

        def extract_points(pulses: Floats) -> Floats:
            sample_indices = compute_pulse_times(pulses, None, samples_per_point).astype(np.intp)[:, None] + offsets
            samples = np.take_along_axis(normalize_min_max(pulses), sample_indices.clip(0, pulses.shape[1] - 1), axis=1)
            return np.asarray(samples.reshape(len(pulses), -1, samples_per_point).mean(axis=2), dtype=np.float32)

        return self.traces.map_batches(extract_points)

    @cached_property
    def _pcnn_firing_counts(self) -> FiringCounts:
        return self._run_network(count_pcnn_firings)

    @cached_property
    def _ladder_firing_counts(self) -> FiringCounts:
        return self._run_network(count_ladder_firings)

    def _run_network(self, count_firings: Callable[[Floats], FiringCounts]) -> FiringCounts:
        batches = np.array_split(self._points, -(-self._points.size // _MAX_BATCH_NEURONS))
        return np.concatenate([count_firings(batch) for batch in batches])

    def _tune_on_samples(
        self, compute_index: _IndexFunction, grid: _ParameterGrid, training_indices: Indices, settings_format: str
    ) -> TunedIndex:
        """Tune an index of complete records, each scaled from 0 to 1."""
        event_indices = self._subsample_events(training_indices, _MAX_TUNING_VALUES // self.traces.length)
        tuning_pulses = normalize_min_max(self.traces[event_indices])
        parameters = _search_grid(compute_index, tuning_pulses, self.is_signal[event_indices], grid)
        scores = self.traces.map_batches(lambda pulses: compute_index(normalize_min_max(pulses), *parameters))
        return self._orient_scores(scores, training_indices, settings_format.format(*parameters))

    def _tune_on_points(
        self,
        compute_index: _IndexFunction,
        inputs: NDArray[np.generic],
        grid: _ParameterGrid,
        training_indices: Indices,
        settings_format: str,
    ) -> TunedIndex:
        """Tune an index of `inputs`, which has a value for each element of `_points`."""
        event_indices = self._subsample_events(training_indices, _MAX_TUNING_EVENTS)
        parameters = _search_grid(compute_index, inputs[event_indices], self.is_signal[event_indices], grid)
        scores = np.concatenate([compute_index(inputs[batch], *parameters) for batch in iter_batches(*inputs.shape)])
        settings = settings_format.format(*parameters)
        if (samples_per_point := self._point_layout[0]) > 1:
            settings += f", {samples_per_point} samples per point"
        return self._orient_scores(scores, training_indices, settings)

    def _subsample_events(self, training_indices: Indices, max_count: int) -> Indices:
        """Return evenly spaced training events: up to half of `max_count` from each class."""
        max_class_count = max(min(max_count, _MAX_TUNING_EVENTS) // 2, 20)
        is_signal = self.is_signal[training_indices]
        class_indices = (training_indices[~is_signal], training_indices[is_signal])
        return np.concatenate([indices[:: -(-len(indices) // max_class_count)] for indices in class_indices])

    def _orient_scores(self, scores: Floats, training_indices: Indices, settings: str) -> TunedIndex:
        """Negate `scores` if the signal scores lower than the background on the training events."""
        auc = compute_auc(scores[training_indices], self.is_signal[training_indices])
        return TunedIndex(scores if auc >= 0.5 else -scores, settings)


def _search_grid(
    compute_index: _IndexFunction, inputs: NDArray[np.generic], is_signal: NDArray[np.bool_], grid: _ParameterGrid
) -> tuple[float, ...]:
    """Return the parameters in `grid` whose AUC is farthest from 0.5."""
    return max(grid, key=lambda parameters: abs(compute_auc(compute_index(inputs, *parameters), is_signal) - 0.5))


CONVENTIONAL_METHODS: dict[str, Callable[[ConventionalTuner, Indices], TunedIndex]] = {
    "fci": ConventionalTuner.tune_fci,
    "charge-comparison": ConventionalTuner.tune_charge_comparison,
    "zero-crossing": ConventionalTuner.tune_zero_crossing,
    "pcnn": ConventionalTuner.tune_pcnn,
    "ladder-gradient": ConventionalTuner.tune_ladder_gradient,
    "fga": ConventionalTuner.tune_fga,
    "feps": ConventionalTuner.tune_feps,
    "energy": ConventionalTuner.tune_energy,
}
