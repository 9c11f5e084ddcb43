"""Labels from muon decay: a muon stops in the detector, and its electron follows microseconds later."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pulsesmith.dsp.pulse_extent import find_fraction_crossings
from pulsesmith.errors import PulsesmithError
from pulsesmith.labelling.features import PulseRun
from pulsesmith.model import Baseline, Floats, Indices, Records
from pulsesmith.simulation.detectors.water_cherenkov import MUON_LIFETIME_NS

LIFETIME_US = MUON_LIFETIME_NS / 1000
MAX_DELAY_US = 10 * LIFETIME_US  # Late pairs are accidental coincidences, and give their rate.
_MIN_PAIR_COUNT = 30
_MAX_EVENT_RATE_HZ = 20_000  # Above it, accidental delays are not uniform and can resemble a decay.
# Matter captures some negative muons, which shortens the mean life by up to about a tenth in water or plastic.
_LIFETIME_TOLERANCE = 0.2


@dataclass(frozen=True, eq=False)
class Decays:
    """The detected pairs of pulses, and the fit of an exponential plus a constant to their delays."""

    is_within_records: bool
    """Whether the pairs were extracted from long records. Otherwise they are events with close time stamps."""
    events: Indices
    """For each labelled record, the index of the input event that it is or was extracted from."""
    delays_us: Floats
    """The delays of all pairs, including those that were not retained."""
    delay_range_us: tuple[float, float]
    """The range of the fit."""
    max_retained_delay_us: float
    lifetime_us: float
    lifetime_error_us: float
    accidental_pairs_per_us: float

    @property
    def accidental_fraction(self) -> float:
        """The expected fraction of accidental pairs among the retained ones."""
        retained_span_us = self.max_retained_delay_us - self.delay_range_us[0]
        return self.accidental_pairs_per_us * retained_span_us / (len(self.events) / 2)

    def compute_pair_density(self, delays_us: Floats) -> Floats:
        """Return the fitted number of pairs per microsecond at `delays_us`."""
        min_delay, max_delay = self.delay_range_us
        decay_count = len(self.delays_us) - self.accidental_pairs_per_us * (max_delay - min_delay)
        decay_density = _compute_decay_density(delays_us, self.lifetime_us, self.delay_range_us)
        return decay_count * decay_density + self.accidental_pairs_per_us


def find_decay_pairs(
    run: PulseRun, times_ps: Sequence[NDArray[np.int64] | None], length: int, min_delay_us: float
) -> tuple[Records, Decays]:
    """Find muon decays within the records of `run` if they span a muon lifetime, and otherwise by `times_ps`.

    `length`, `min_delay_us`, the result and the errors are those of `find_pairs_within_records` and
    `find_pairs_between_events`. Short records also raise `PulsesmithError` if a file's time stamps are None.
    """
    if run.duration_us >= LIFETIME_US:
        return find_pairs_within_records(run, length, min_delay_us)
    available_times = [times for times in times_ps if times is not None]
    if len(available_times) < len(times_ps):
        raise PulsesmithError(
            f"--method decay needs time stamps in every file, or records of at least {LIFETIME_US} µs; "
            f"these records span {run.duration_us:.2g} µs"
        )
    return find_pairs_between_events(run, available_times, min_delay_us)


def validate_single_pulse_records(run: PulseRun, length: int, min_delay_us: float) -> None:
    """Raise `PulsesmithError` if most records of `run` hold both particles of a decay, so that no label fits them.

    `length` and `min_delay_us` are passed to `find_pairs_within_records`.
    """
    if run.duration_us < LIFETIME_US:
        return
    try:
        pair_count = len(find_pairs_within_records(run, length, min_delay_us)[1].delays_us)
    except PulsesmithError:
        return
    if pair_count > len(run.records) / 2:
        raise PulsesmithError(
            f"{pair_count:,} of the {len(run.records):,} records contain a muon decay: use --method decay"
        )


def find_pairs_within_records(run: PulseRun, length: int, min_delay_us: float) -> tuple[Records, Decays]:
    """Find muon decays in long records that contain both pulses.

    Args:
        run: The long records.
        length: The length of each extracted record, in samples.
        min_delay_us: The minimum delay of a decay.

    Returns:
        The extracted records, each muon followed by its electron, and the fit.

    Raises:
        PulsesmithError: `length` is too large, there are too few pairs, or their delays do not show a muon decay.
    """
    pre_trigger, record_length, samples_per_us = length // 4, run.records.shape[1], run.input.sample_rate_hz / 1e6
    if 2 * length + pre_trigger > record_length:
        raise PulsesmithError(
            f"two pulses of --cut-length {length} do not fit a record of {record_length} samples: lower --cut-length"
        )
    limits = (run.levels + run.sign * run.threshold)[:, np.newaxis]
    rows, columns = np.nonzero(run.records > limits if run.sign > 0 else run.records < limits)
    is_onset = (np.diff(rows, prepend=-1) > 0) | (np.diff(columns, prepend=0) > pre_trigger)
    rows, columns = rows[is_onset], columns[is_onset]
    is_first = np.diff(rows, prepend=-1) > 0
    # What follows the first pulse closely is its tail or an afterpulse. A third pulse makes the pair ambiguous.
    min_delay = max(min_delay_us * samples_per_us, length)
    is_counted = is_first | (columns - columns[is_first][is_first.cumsum() - 1] >= min_delay)
    rows, columns = rows[is_counted], columns[is_counted]
    is_paired = np.bincount(rows)[rows] == 2
    rows, columns = rows[is_paired].reshape(-1, 2), columns[is_paired].reshape(-1, 2)
    is_complete = (columns[:, 0] >= pre_trigger) & (columns[:, 1] <= record_length - length)
    rows, columns = rows[is_complete].ravel(), columns[is_complete].ravel()
    _validate_pair_count(len(rows) // 2)

    def extract_windows(starts: Indices, window_length: int) -> Records:
        return np.asarray(run.records[rows[:, np.newaxis], starts[:, np.newaxis] + np.arange(window_length)])

    # A high pulse crosses the threshold earlier. Aligning at half height keeps the timing independent of the class.
    leading_edges = run.sign * (extract_windows(columns - 1, pre_trigger) - run.levels[rows, np.newaxis])
    edges = columns - 1 + find_fraction_crossings(leading_edges, 0.5)
    records = extract_windows((edges - pre_trigger).clip(0), length)
    baseline = Baseline(start=0, length=1 << (pre_trigger // 2).bit_length() - 1)
    is_regular = ~replace(run, records=records, baseline=baseline).measure_features().is_clipped.reshape(-1, 2).any(
        axis=1
    )
    delays = np.diff(edges.reshape(-1, 2))[:, 0] / samples_per_us
    max_delay_us = min(float(record_length - length - np.median(edges[::2])) / samples_per_us, MAX_DELAY_US)
    pairs = np.flatnonzero(is_regular & (delays <= max_delay_us))
    retained_indices, decays = _select_decay_pairs(
        np.column_stack([2 * pairs, 2 * pairs + 1]), delays[pairs], max_delay_us, is_within_records=True
    )
    return records[retained_indices], replace(decays, events=rows[retained_indices])


def find_pairs_between_events(
    run: PulseRun, times_ps: Sequence[NDArray[np.int64]], min_delay_us: float
) -> tuple[Records, Decays]:
    """Find muon decays as successive events with close time stamps.

    Args:
        run: The records of all files.
        times_ps: The time stamps of each file. No pair spans two files.
        min_delay_us: The minimum delay of a decay.

    Returns:
        The paired records, each muon followed by its electron, and the fit.

    Raises:
        PulsesmithError: The event rate is too high, there are too few pairs, or their delays do not show a muon decay.
    """
    is_regular, start = run.measure_features().is_regular, 0
    file_pairs, file_delays = [], []
    for times in times_ps:
        order = times.argsort(kind="stable")
        file_pairs.append(start + np.column_stack([order[:-1], order[1:]]))
        file_delays.append(np.diff(times[order]) / 1e6)
        start += len(times)
    pairs, delays = np.concatenate(file_pairs), np.concatenate(file_delays)
    is_close = delays <= MAX_DELAY_US
    # Intervals between unrelated events are memoryless, so those longer than any decay give the event rate.
    median_interval_us = np.median(delays) if is_close.all() else np.median(delays[~is_close] - MAX_DELAY_US)
    rate_hz = np.log(2) * 1e6 / max(median_interval_us, 1e-6)
    if is_close.all() or rate_hz > _MAX_EVENT_RATE_HZ:
        raise PulsesmithError(
            f"the time stamps give an event rate of {rate_hz:,.0f} Hz, above the maximum of {_MAX_EVENT_RATE_HZ:,} Hz: "
            "accidental pairs outnumber the decays"
        )
    # In a chain of close events it is not known which belong together.
    is_isolated = (np.bincount(pairs[is_close].ravel(), minlength=start)[pairs] == 1).all(axis=1)
    is_selected = is_close & is_isolated & (delays >= min_delay_us) & is_regular[pairs].all(axis=1)
    retained_indices, decays = _select_decay_pairs(
        pairs[is_selected], delays[is_selected], MAX_DELAY_US, is_within_records=False
    )
    return run.records[retained_indices], decays


def _select_decay_pairs(
    pairs: Indices, delays: Floats, max_delay_us: float, is_within_records: bool
) -> tuple[Indices, Decays]:
    """Fit the delays, and retain the pairs at delays where a decay is more likely than an accidental pair."""
    _validate_pair_count(len(pairs))
    # The digitizer's dead time may be longer than the requested minimum delay.
    delay_range = float(delays.min()), max_delay_us
    if delay_range[1] - delay_range[0] < LIFETIME_US / 2:
        raise PulsesmithError(
            f"the delays range from {delay_range[0]:.2f} to {delay_range[1]:.2f} µs; "
            f"a lifetime fit needs a range of at least {LIFETIME_US / 2:.2f} µs"
        )
    lifetime, error, accidental_fraction = _fit_lifetime(delays, delay_range)
    accidental_density = accidental_fraction / (delay_range[1] - delay_range[0])
    decay_densities = (1 - accidental_fraction) * _compute_decay_density(delays, lifetime, delay_range)
    is_likely_decay = decay_densities > accidental_density
    if is_likely_decay.sum() < _MIN_PAIR_COUNT or error > lifetime / 2:
        raise PulsesmithError(f"the delays of the {len(pairs):,} pairs show no decay above the accidental pairs")
    if abs(lifetime - LIFETIME_US) > _LIFETIME_TOLERANCE * LIFETIME_US + 2 * error:
        raise PulsesmithError(
            f"the pairs are not muon decays: their lifetime is {lifetime:.2f} ± {error:.2f} µs, not {LIFETIME_US} µs; "
            "check the sample rate, or raise --min-delay past any afterpulses"
        )
    retained_indices, max_retained_delay = pairs[is_likely_decay].ravel(), float(delays[is_likely_decay].max())
    return retained_indices, Decays(
        is_within_records,
        retained_indices,
        delays,
        delay_range,
        max_retained_delay,
        lifetime,
        error,
        accidental_density * len(delays),
    )


def _fit_lifetime(delays: Floats, delay_range: tuple[float, float]) -> tuple[float, float, float]:
    """Return the maximum-likelihood lifetime, its standard error, and the fraction of accidental pairs."""
    from scipy.optimize import minimize  # It is slow to load, and labelling by clusters does not need it.

    counts, edges = np.histogram(delays, 500, delay_range)
    centres, width = (edges[1:] + edges[:-1]) / 2, delay_range[1] - delay_range[0]

    def compute_density(parameters: Floats) -> Floats:
        lifetime, accidental_fraction = parameters
        decay_densities = (1 - accidental_fraction) * _compute_decay_density(centres, lifetime, delay_range)
        return np.asarray(decay_densities + accidental_fraction / width + 1e-12)

    optimum = minimize(
        lambda parameters: -counts @ np.log(compute_density(parameters)),
        (LIFETIME_US, 0.3),
        bounds=[(0.05, 50), (0, 1)],
        method="Nelder-Mead",
    ).x
    slopes = np.array(
        [(compute_density(optimum + step) - compute_density(optimum)) / 1e-6 for step in 1e-6 * np.eye(2)]
    )
    (lifetime_information, cross_information), (_, fraction_information) = (
        (slopes / compute_density(optimum)) @ slopes.T * len(delays) * width / len(counts)
    )
    # The Fisher information of the lifetime, with the accidental fraction as a nuisance parameter.
    information = lifetime_information - cross_information**2 / fraction_information
    return float(optimum[0]), float(max(information, 1e-12) ** -0.5), float(optimum[1])


def _compute_decay_density(delays: Floats, lifetime: float, delay_range: tuple[float, float]) -> Floats:
    return np.asarray(
        np.exp((delay_range[0] - delays) / lifetime)
        / (-lifetime * np.expm1((delay_range[0] - delay_range[1]) / lifetime))
    )


def _validate_pair_count(pair_count: int) -> None:
    if pair_count < _MIN_PAIR_COUNT:
        raise PulsesmithError(
            f"--method decay needs {_MIN_PAIR_COUNT} pairs of pulses within {MAX_DELAY_US:.0f} µs, "
            f"but there are {pair_count}"
        )
