"""The signal chain of all simulated detectors: light emission, photosensor, trigger and digitizer."""

import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pulsesmith.model import Adc, Floats, Records

type Rows = NDArray[np.intp]
type RecordGenerator = Callable[[Rows, np.random.Generator], Floats]
"""Returns the digitized records of the events at the row indices."""
type SignalGenerator = Callable[[Rows, Floats, np.random.Generator], Floats]
"""Returns the positive signals of the events at the row indices, from their onsets in ns after the first sample."""

PHASE_COUNT = 32  # The number of sub-sample phases at which a pulse can start.
_MAX_THREAD_COUNT = 4  # Each holds a chunk in memory.


def compute_emission(light: Iterable[tuple[float, float]], step_count: int) -> Floats:
    """Return the fraction of the light that is emitted in each of `step_count` steps from the onset.

    `light` holds pairs of a fraction and a decay time in steps. A decay time of 0 means prompt light.
    """
    components, edges = list(light), np.arange(1, step_count + 1)
    remaining_fractions = np.sum([fraction * np.exp(-edges / decay) for fraction, decay in components if decay], axis=0)
    return np.asarray(-np.diff(remaining_fractions, prepend=sum(fraction for fraction, _ in components)))


def sample_heights(spectrum: Mapping[float, float], event_count: int, rng: np.random.Generator) -> Floats:
    """Return `event_count` heights from `rng`. `spectrum` maps percentiles to heights, interpolated log-linearly."""
    return np.asarray(
        np.exp(np.interp(rng.uniform(0, 100, event_count), list(spectrum), np.log(list(spectrum.values()))))
    )


def apply_poles(photoelectrons: NDArray[np.int64] | Floats, poles: Iterable[float], area: float) -> Floats:
    """Return the signal of `photoelectrons` after low-pass `poles`, whose time constants are in steps.

    The signal of one photoelectron sums to `area`.
    """
    from scipy.signal import lfilter

    roots = np.exp(-1 / np.array(list(poles)))
    return np.asarray(lfilter([area * np.prod(1 - roots)], np.poly(roots), photoelectrons))


@dataclass(frozen=True, eq=False)
class Sensor:
    """A photosensor that is fast relative to the sample period, so that the sampling phase matters."""

    responses: Floats
    """One photoelectron's samples, for each phase of the clock and each step of the light."""
    sample_ns: float

    @classmethod
    def from_response(cls, response: Floats, sample_ns: float, light_step_count: int, step_ns: float) -> Sensor:
        """Build a sensor from its impulse response.

        Args:
            response: The signal of one photoelectron, with `PHASE_COUNT` values per sample.
            sample_ns: The sample period.
            light_step_count: The number of time steps of the light.
            step_ns: The duration of one of those steps.

        Returns:
            The sensor.
        """
        phase_step_ns = sample_ns / PHASE_COUNT
        arrivals = np.add.outer(np.arange(PHASE_COUNT) * phase_step_ns, np.arange(light_step_count) * step_ns)
        times = np.arange(len(response) // PHASE_COUNT) * sample_ns
        phase_indices = np.rint((times - arrivals[..., np.newaxis]) / phase_step_ns).astype(np.intp)
        return cls(np.where(phase_indices < 0, 0, response[phase_indices.clip(0)]), sample_ns)

    def compute_heights(self, light_curves: Floats) -> Floats:
        """Return the peak sample for each row of `lights`, in photoelectrons per step, averaged over the phases."""
        return np.asarray((light_curves @ self.responses).max(axis=2).mean(axis=0))

    def sample_signals(self, photoelectrons: Floats, onsets: Floats) -> Floats:
        """Return the samples for each row of `photoelectrons` per step, starting at `onsets` in nanoseconds."""
        sample_delays, phases = np.divmod((onsets * PHASE_COUNT / self.sample_ns).astype(np.intp), PHASE_COUNT)
        length = self.responses.shape[2]
        padded_signals = np.zeros((len(onsets), 2 * length))
        for phase, response in enumerate(self.responses):
            event_indices = np.flatnonzero(phases == phase)
            padded_signals[event_indices, length:] = photoelectrons[event_indices] @ response
        return np.asarray(
            sliding_window_view(padded_signals, length, axis=1)[np.arange(len(onsets)), length - sample_delays]
        )


def sample_balanced_labels(classes: Iterable[str], event_count: int, rng: np.random.Generator) -> NDArray[np.str_]:
    """Return `event_count` labels, shuffled by `rng`, with `classes` equally often. The first get the remainder."""
    return rng.permutation(np.resize(np.array(list(classes)), event_count))


@dataclass(frozen=True)
class Digitizer:
    """A digitizer. It treats all classes identically, so its properties cannot reveal the class."""

    record_length: int
    sample_rate_hz: float
    adc: Adc
    noise: float  # codes, rms
    baselines: tuple[float, float]
    drift: float = 0  # codes, rms: the baseline's random step from one sample to the next

    def generate_noise_records(self, event_count: int, rng: np.random.Generator) -> Floats:
        """Return `event_count` unrounded records of baseline and noise from `rng`."""
        shape = event_count, self.record_length
        records = rng.normal(rng.uniform(*self.baselines, (event_count, 1)), self.noise, shape)
        if self.drift:
            records += rng.normal(0, self.drift, shape).cumsum(axis=1)
        return records

    def quantize(self, voltages: Floats) -> Floats:
        """Return `voltages`, which are in units of codes, rounded and clipped to the ADC's range."""
        return np.asarray(np.rint(voltages).clip(*self.adc.range))

    def generate_records(
        self, groups: Iterable[tuple[RecordGenerator, Rows]], chunk_event_count: int, rng: np.random.Generator
    ) -> Records:
        """Generate the records of all events, on several threads.

        Args:
            groups: Pairs of a record generator and the row indices of its events.
            chunk_event_count: The number of events in one call of a record generator.
            rng: The parent of each chunk's random generator.

        Returns:
            The records, in the order of their row indices.
        """
        chunks = [
            (generate_chunk, rows[start : start + chunk_event_count])
            for generate_chunk, rows in groups
            for start in range(0, len(rows), chunk_event_count)
        ]
        records = np.empty((sum(len(rows) for _, rows in chunks), self.record_length), self.adc.dtype)

        def fill_chunk(chunk: tuple[RecordGenerator, Rows], generator: np.random.Generator) -> None:
            generate_chunk, rows = chunk
            records[rows] = generate_chunk(rows, generator)

        # Each chunk has its own generator, so the pulses do not depend on the number of threads.
        with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)) as pool:
            list(pool.map(fill_chunk, chunks, rng.spawn(len(chunks))))
        return records


@dataclass(frozen=True)
class Trigger:
    """A fixed-level trigger. It places the first sample above `threshold` at an index in `trigger_index_range`."""

    digitizer: Digitizer
    threshold: float  # codes from the baseline
    trigger_index_range: tuple[int, int]  # inclusive
    max_trigger_delay: int  # samples after the onset
    sign: int = 1

    @property
    def signal_length(self) -> int:
        """The number of samples, from the last one before the onset, that fill a record at any trigger delay."""
        return self.digitizer.record_length - self.trigger_index_range[0] + self.max_trigger_delay

    def build_record_generator(self, signals: SignalGenerator) -> RecordGenerator:
        """Return a function that digitizes the pulses of `signals` at a random sampling phase."""
        digitizer, max_trigger_index = self.digitizer, self.trigger_index_range[1]

        def generate_chunk(rows: Rows, rng: np.random.Generator) -> Floats:
            pulses = signals(rows, rng.uniform(0, 1e9 / digitizer.sample_rate_hz, len(rows)), rng)
            is_above = pulses[:, : self.max_trigger_delay] > self.threshold
            starts = is_above.argmax(axis=1) + rng.integers(
                0, max_trigger_index - self.trigger_index_range[0], len(rows), endpoint=True
            )
            windows = sliding_window_view(
                np.pad(self.sign * pulses, ((0, 0), (max_trigger_index, 0))), digitizer.record_length, 1
            )
            records = digitizer.quantize(
                windows[np.arange(len(rows)), starts] + digitizer.generate_noise_records(len(rows), rng)
            )
            # A pulse that does not trigger is never recorded, so a new one replaces it.
            if (is_untriggered := ~is_above.any(axis=1)).any():
                records[is_untriggered] = generate_chunk(rows[is_untriggered], rng)
            return records

        return generate_chunk
