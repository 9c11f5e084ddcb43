"""A detector that is defined by one template for each class. Times are in samples, and heights in ADC codes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pulsesmith.data.recording import Recording
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Adc, Floats
from pulsesmith.simulation.signal_chain import Digitizer, Rows, apply_poles, sample_balanced_labels, sample_heights

OVERSAMPLING = 8  # The number of a shape's values per sample.
RECORD_LENGTHS = range(8, 65_537)
_UNIFORM_PHASE_DELAYS = (-0.5, 0.5)
_CHUNK_SAMPLES = 2**17

# Defaults for the properties that mean pulses do not determine.
_DEFAULT_BITS, _DEFAULT_NOISE = 12, 1.0
_DEFAULT_HEIGHT_FRACTIONS = {0.0: 0.02, 100: 0.8}  # Fractions of the headroom, by percentile.
_FULL_SCALE_PHOTOELECTRONS = 20_000
_PADDING_LENGTH = 16  # Baseline samples to prepend.


@dataclass(frozen=True, eq=False)
class Template:
    """The pulse shape and the height spectrum of one class."""

    shape: Floats
    """Positive, with a height of 1 and `OVERSAMPLING` values per sample."""
    heights: Mapping[float, float] | None = None
    """The spectrum, as a map from percentile to height. If None, the pulses spread over the ADC's range."""
    trend: Floats | None = None
    """The derivative of the shape with respect to the log of the height, or None if the shape is constant."""
    reference_height: float = 1
    """The height at which the trend adds nothing."""

    @classmethod
    def from_shape(cls, oversampled_shape: Floats) -> Template:
        """Return the template of `oversampled_shape`, with zeros before its onset, where noise would mark the class."""
        onset_index = np.flatnonzero(oversampled_shape[: oversampled_shape.argmax()] <= 0).max(initial=-1)
        return cls(
            np.where(np.arange(len(oversampled_shape)) <= onset_index, 0, oversampled_shape / oversampled_shape.max())
        )

    def interpolate(self, times: Floats) -> Floats:
        """Return the shape at `times`. Outside the record, it has its first or last value."""
        return _interpolate_shape(self.shape, times)

    def generate_pulses(self, times: Floats, heights: Floats) -> Floats:
        """Return one noiseless pulse for each row of `times` and each of `heights`."""
        shapes = self.interpolate(times)
        if self.trend is not None:
            shapes += np.log(heights / self.reference_height)[:, np.newaxis] * _interpolate_shape(self.trend, times)
        return shapes * heights[:, np.newaxis]

    def resample(self, times: Floats) -> Template:
        """Return the template whose values are this one's at `times`."""
        return replace(
            self,
            shape=self.interpolate(times),
            trend=None if self.trend is None else _interpolate_shape(self.trend, times),
        )

    def amplify(self, gain: float) -> Template:
        """Return the template with its heights multiplied by `gain`."""
        heights = self.heights and {percentile: gain * height for percentile, height in self.heights.items()}
        return replace(self, heights=heights, reference_height=gain * self.reference_height)

    def find_edge_time(self, fraction: float) -> float:
        """Return the time at which the leading edge passes `fraction` of the height."""
        return float(np.flatnonzero(self.shape[: self.shape.argmax()] < fraction).max(initial=0) / OVERSAMPLING)

    @property
    def rise_time(self) -> float:
        """The time from 10% to 90% of the height."""
        return self.find_edge_time(0.9) - self.find_edge_time(0.1)


@dataclass(frozen=True, eq=False)
class Detector:
    """The classes differ in shape and spectrum alone: they share the photosensor, the digitizer and the timing."""

    templates: Mapping[str, Template]
    digitizer: Digitizer
    sign: int
    photoelectron_area: float
    """The sum of one photoelectron's samples. With 0 there is no photon noise."""
    poles: tuple[float, ...]
    """The time constants of one photoelectron's signal."""
    delays: tuple[float, ...] = _UNIFORM_PHASE_DELAYS
    """Evenly spaced percentiles of a pulse's delay against its template."""

    @classmethod
    def from_mean_pulses(cls, pulses: Mapping[str, Floats], sample_rate_hz: float, bits: int | None) -> Detector:
        """Build a detector with a typical digitizer from mean pulses.

        Args:
            pulses: One pulse for each class, in any unit, with any offset and either polarity.
            sample_rate_hz: Their sample rate.
            bits: The ADC width, or None for 12.

        Returns:
            The detector.

        Raises:
            PulsesmithError: The pulses differ in length or polarity, or one is flat or incomplete.
        """
        from scipy.interpolate import PchipInterpolator

        if len(lengths := {len(pulse): name for name, pulse in pulses.items()}) > 1:
            raise PulsesmithError(
                "the templates' lengths differ: "
                + ", ".join(f"{length:,} in {name!r}" for length, name in lengths.items())
            )
        validate_record_length(len(next(iter(pulses.values()))))
        signs, positive_pulses = {}, []
        for name, pulse in pulses.items():
            with prefix_errors(f"the template of {name!r}"):
                sign, positive_pulse = _normalise_pulse(pulse)
            signs[sign] = name
            positive_pulses.append(positive_pulse)
        if len(signs) > 1:
            raise PulsesmithError(f"the template of {signs[1]!r} is positive, but that of {signs[-1]!r} is negative")
        # A record needs a baseline before its pulse.
        padding = _PADDING_LENGTH * any(
            (pulse[: _PADDING_LENGTH // 2] > pulse.max() / 10).any() for pulse in positive_pulses
        )
        length = padding + len(positive_pulses[0])
        # Unlike a spline, this curve does not ring at a sharp onset.
        curves = [PchipInterpolator(np.arange(length), np.pad(pulse, (padding, 0))) for pulse in positive_pulses]
        templates = [Template.from_shape(curve(compute_oversampled_times(length))) for curve in curves]
        adc = Adc.from_samples(np.zeros(1), _DEFAULT_BITS if bits is None else bits)
        level = adc.range.high * (1 / 16 if sign > 0 else 15 / 16)
        digitizer = Digitizer(length, sample_rate_hz, adc, _DEFAULT_NOISE, (level - 0.5, level + 0.5))
        area = np.mean([np.abs(template.shape).sum() / OVERSAMPLING for template in templates])
        pole = max(min(template.rise_time for template in templates) / 2, 1 / OVERSAMPLING)
        photoelectron_area = float(area * 2**adc.bits / _FULL_SCALE_PHOTOELECTRONS)
        return cls(dict(zip(pulses, templates, strict=True)), digitizer, sign, photoelectron_area, (pole,))

    @property
    def baseline_level(self) -> float:
        """The centre of the range of baselines."""
        return sum(self.digitizer.baselines) / 2

    @property
    def headroom(self) -> float:
        """The height at which a pulse clips."""
        low, high = self.digitizer.adc.range
        return high - self.baseline_level if self.sign > 0 else self.baseline_level - low

    def get_spectrum(self, name: str) -> Mapping[float, float]:
        """Return the spectrum of the class `name`, as a map from percentile to height."""
        return self.templates[name].heights or {
            percentile: fraction * self.headroom for percentile, fraction in _DEFAULT_HEIGHT_FRACTIONS.items()
        }

    def change_sample_rate(self, sample_rate_hz: float) -> Detector:
        """Return the detector at `sample_rate_hz`, with the same record duration and noise per sample.

        Raises `PulsesmithError` if the resulting record length is outside `RECORD_LENGTHS`.
        """
        factor = sample_rate_hz / self.digitizer.sample_rate_hz
        validate_record_length(length := round(self.digitizer.record_length * factor))
        times, delays = compute_oversampled_times(length) / factor, np.array(self.delays) * factor
        return replace(
            self,
            templates={name: template.resample(times) for name, template in self.templates.items()},
            digitizer=replace(self.digitizer, record_length=length, sample_rate_hz=sample_rate_hz),
            photoelectron_area=self.photoelectron_area * factor,
            poles=tuple(pole * factor for pole in self.poles),
            delays=tuple(delays) if np.ptp(delays) > 1 else _UNIFORM_PHASE_DELAYS,
        )

    def change_adc_bits(self, bits: int) -> Detector:
        """Return the detector with `bits` bits over the same voltage range. Raises `PulsesmithError` if not 8 to 16."""
        original = self.digitizer
        adc, gain = Adc.from_samples(np.array(original.adc.range), bits), 2.0 ** (bits - original.adc.bits)
        low, high = original.baselines
        templates = {name: template.amplify(gain) for name, template in self.templates.items()}
        digitizer = replace(original, adc=adc, noise=original.noise * gain, baselines=(low * gain, high * gain))
        return replace(
            self, templates=templates, digitizer=digitizer, photoelectron_area=self.photoelectron_area * gain
        )

    def change_polarity(self, sign: int) -> Detector:
        """Return the detector with the polarity `sign`. A change mirrors the baseline, which preserves the headroom."""
        if sign == self.sign:
            return self
        rail_sum, (low, high) = sum(self.digitizer.adc.range), self.digitizer.baselines
        return replace(self, sign=sign, digitizer=replace(self.digitizer, baselines=(rail_sum - high, rail_sum - low)))

    def change_baseline_level(self, level: float) -> Detector:
        """Return the detector with its baseline at the code `level`.

        A `level` of 0 or less makes the ADC signed, so that the noise is not clipped. Raises `PulsesmithError` if
        `level` is outside the ADC's range.
        """
        original_adc = self.digitizer.adc
        adc = Adc(bits=original_adc.bits, signed=original_adc.signed or level <= 0)
        if not adc.range.low < level < adc.range.high:
            raise PulsesmithError(
                f"--baseline-level {level:g} is not inside the range of {adc} ({adc.range.low} to {adc.range.high})"
            )
        return replace(self, digitizer=replace(self.digitizer, adc=adc, baselines=(level - 0.5, level + 0.5)))

    def __call__(self, event_count: int, rng: np.random.Generator) -> Recording:
        """Return `event_count` shuffled pulses, with all classes equally frequent, using `rng`."""
        digitizer, labels = self.digitizer, sample_balanced_labels(self.templates, event_count, rng)
        groups = [(partial(self._generate_records, name), np.flatnonzero(labels == name)) for name in self.templates]
        records = digitizer.generate_records(groups, max(_CHUNK_SAMPLES // digitizer.record_length, 1), rng)
        return Recording(records, digitizer.sample_rate_hz, digitizer.adc.bits, labels)

    def _generate_records(self, name: str, rows: Rows, rng: np.random.Generator) -> Floats:
        event_count, area = len(rows), self.photoelectron_area
        delays = np.interp(rng.random((event_count, 1)), np.linspace(0, 1, len(self.delays)), self.delays)
        heights = sample_heights(self.get_spectrum(name), event_count, rng)
        pulses = self.templates[name].generate_pulses(np.arange(self.digitizer.record_length) - delays, heights)
        if area:
            # Only the counts' deviation from their mean is added, so the mean pulse is the template for any poles.
            expected_counts = deconvolve_light(pulses, self.poles) / area
            pulses += apply_poles(rng.poisson(expected_counts) - expected_counts, self.poles, area)
        return self.digitizer.quantize(self.digitizer.generate_noise_records(event_count, rng) + self.sign * pulses)


def validate_record_length(record_length: int) -> None:
    """Raise `PulsesmithError` if `record_length` is outside `RECORD_LENGTHS`."""
    if record_length not in RECORD_LENGTHS:
        raise PulsesmithError(
            f"the simulated record length is {record_length:,}; "
            f"the valid range is {RECORD_LENGTHS[0]} to {RECORD_LENGTHS[-1]:,} samples"
        )


def compute_oversampled_times(length: int) -> Floats:
    """Return the times of a shape's values, for a record of `length` samples."""
    return np.arange((length - 1) * OVERSAMPLING + 1) / OVERSAMPLING


def deconvolve_light(pulses: Floats, poles: tuple[float, ...]) -> Floats:
    """Return the light per sample that gives `pulses` after `poles`. It is never negative, even with noise."""
    cumulative_light = pulses.cumsum(axis=-1)
    for root in np.exp(-1 / np.array(poles)):
        cumulative_light += np.diff(cumulative_light, prepend=0) * (root / (1 - root))
    return np.asarray(np.diff(np.maximum.accumulate(cumulative_light.clip(0), axis=-1), prepend=0))


def _interpolate_shape(oversampled_shape: Floats, times: Floats) -> Floats:
    return np.asarray(np.interp(times * OVERSAMPLING, np.arange(len(oversampled_shape)), oversampled_shape))


def _normalise_pulse(pulse: Floats) -> tuple[int, Floats]:
    """Return the polarity sign of a mean pulse, and the pulse made positive and baseline-free."""
    if not np.ptp(pulse):
        raise PulsesmithError(f"the template is constant: every sample is {pulse[0]:g}")
    deviation = np.abs(pulse - pulse[0])
    peak = int(deviation.argmax())
    onset = int((deviation > deviation[peak] / 20).argmax())
    if deviation[-1] > 0.95 * deviation[peak]:
        raise PulsesmithError(
            f"the template must start at its baseline and decay, but it starts at {pulse[0]:g}, "
            f"peaks at {pulse[peak]:g} and ends at {pulse[-1]:g}"
        )
    # The start of a slow edge is not part of the baseline.
    level = np.median(pulse[: max(onset // 2, 1)])
    sign = 1 if pulse[peak] > level else -1
    return sign, sign * (pulse - level)
