"""`simulate`: labelled pulses of a preset, or of the user's own detector."""

from collections.abc import Mapping
from dataclasses import dataclass

from pulsesmith.data import Recording
from pulsesmith.data.dataset import Data
from pulsesmith.errors import PulsesmithError, require_choice
from pulsesmith.simulation import registry
from pulsesmith.simulation.from_data.overrides import DetectorOverrides, Heights
from pulsesmith.simulation.from_data.template_detector import Detector
from pulsesmith.simulation.stream import convert_to_stream

_MAX_STREAM_LENGTH = 10**9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimulatedRecording(Recording):
    """Pulses that were simulated from the user's data. `detector` holds the estimated and the overridden properties."""

    detector: Detector


def simulate(
    detector: str | Data,
    events: int,
    *,
    seed: int = 0,
    samples: int | None = None,
    templates: bool = False,
    sample_rate: float | str | None = None,
    adc_bits: int | None = None,
    heights: Heights | Mapping[str, Heights] | None = None,
    noise: float | None = None,
    photoelectron_area: float | None = None,
    baseline_level: float | None = None,
    polarity: str | None = None,
    output_rate: float | str | None = None,
    output_bits: int | None = None,
) -> Recording:
    """Simulate labelled pulses, with the classes equally frequent and shuffled.

    Args:
        detector: `clyc`, `ej309` or `water-cherenkov`, which accept only `seed` and `samples`. Or labelled recordings,
            as for `train`, from which every property that is not set here is estimated.
        events: The number of pulses.
        seed: The random seed. The same seed gives the same pulses.
        samples: Place the pulses at random times in one unlabelled, continuous recording of this length.
        templates: The data are mean pulses, one for each class: a file, or a mapping from class to array or file.
        sample_rate: The data's sample rate, in hertz or as text such as "250MHz". Required if the data has none.
        adc_bits: The data's ADC width, from 8 to 16, if the data has none.
        heights: In codes: one height or `(minimum, maximum)`, for all classes or in a mapping by class.
        noise: The rms of the electronic noise, in codes.
        photoelectron_area: The sum of one photoelectron's samples, in codes. 0 disables photon noise.
        baseline_level: The baseline, in codes. 0 or less makes the ADC signed.
        polarity: The polarity of the simulated pulses: `positive` or `negative`.
        output_rate: Simulate a digitizer with this sample rate.
        output_bits: Simulate an ADC of this width. The options above are in its codes.

    Returns:
        The pulses. Unless `detector` is a preset, the attribute `detector` holds the simulated properties.

    Raises:
        PulsesmithError: An option is invalid or does not apply to a preset, or the data cannot be used.
    """
    if samples is not None and not 2 <= samples <= _MAX_STREAM_LENGTH:
        raise PulsesmithError(f"--samples is {samples:,}; the valid range is 2 to {_MAX_STREAM_LENGTH:,}")
    overrides = DetectorOverrides(
        heights, noise, photoelectron_area, baseline_level, polarity, output_rate, output_bits
    )

    def simulate_detector(source: str | Detector) -> Recording:
        pulses = registry.simulate(source, events, seed=seed)
        return pulses if samples is None else convert_to_stream(pulses, samples, seed)

    if isinstance(detector, str) and not templates and registry.is_preset_name(detector):
        require_choice("detector", detector.lower(), registry.PRESETS)
        for name, value in ({"sample_rate": sample_rate, "adc_bits": adc_bits} | overrides._asdict()).items():
            if value is not None:
                raise PulsesmithError(
                    f"the preset {detector} is fixed, so {name}={value} does not apply: "
                    "save its pulses and simulate from that file"
                )
        return simulate_detector(detector)

    from pulsesmith.simulation.from_data import sources  # Presets do not need the file readers.

    build_detector = sources.build_detector_from_mean_pulses if templates else sources.build_detector_from_recordings
    user_detector = overrides.apply_to(build_detector(detector, sample_rate, adc_bits))
    return SimulatedRecording(**vars(simulate_detector(user_detector)), detector=user_detector)
