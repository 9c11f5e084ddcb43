"""The `simulate` command."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options
from pulsesmith.cli.options import Force, Seed, make_output_option, parse_class_argument
from pulsesmith.errors import PulsesmithError

if TYPE_CHECKING:
    from pulsesmith.simulation.from_data.template_detector import Detector

_HEIGHT_PATTERN = re.compile(r"(?:(.+)=)?\s*(\d+(?:\.\d*)?(?:e\d)?)\s*(?::\s*(\d+(?:\.\d*)?(?:e\d)?)\s*)?")


@add_file_options
def simulate(
    read: Reader,
    data: Annotated[
        list[str],
        Argument(metavar="DETECTOR|DATA...", help="clyc, ej309 or water-cherenkov; or CLASS=FILE, or a labelled file."),
    ],
    events: Annotated[int, Option("-n", "--events", metavar="N", help="The number of pulses.")],
    output: Annotated[Path, make_output_option("FILE.npz", "The output file for the labelled pulses.")],
    seed: Seed = 0,
    samples: Annotated[
        int | None, Option(metavar="N", help="Place the pulses at random in a continuous recording of N samples.")
    ] = None,
    templates: Annotated[bool, Option("--templates", help="DATA holds mean pulses, one for each class.")] = False,
    height: Annotated[
        list[str] | None, Option(metavar="[CLASS=]LOW[:HIGH]", help="Heights in codes; repeat it for each class.")
    ] = None,
    noise: Annotated[float | None, Option(metavar="CODES", help="The electronic noise, rms.")] = None,
    photoelectron_area: Annotated[
        float | None, Option(metavar="CODES", help="The sum of one photoelectron's samples; 0 for no photon noise.")
    ] = None,
    baseline_level: Annotated[
        float | None, Option(metavar="CODE", help="The baseline's code; 0 or less makes the ADC signed.")
    ] = None,
    polarity: Annotated[str | None, Option(metavar="SIGN", help="Simulate positive or negative pulses.")] = None,
    output_rate: Annotated[str | None, Option(metavar="RATE", help="Simulate another sample rate.")] = None,
    output_bits: Annotated[int | None, Option(metavar="BITS", help="Simulate another ADC width.")] = None,
    force: Force = False,
) -> None:
    """Simulate labelled pulses from a preset, or from your own recordings.

    Options that are not set are estimated from the recordings. With --templates they have typical values.
    """
    from pulsesmith.api.simulate import SimulatedRecording
    from pulsesmith.data import RECORDING_FILE
    from pulsesmith.data.output_guard import protect_inputs
    from pulsesmith.simulation.registry import is_preset_name

    protect_inputs(output, [parse_class_argument(argument)[1] for argument in data])
    RECORDING_FILE.validate_path(output, force)
    heights = _parse_heights(height or [])
    read_options = {name: value for name, value in read.options.items() if value is not None}
    digitizer_options = {name: read_options.pop(name, None) for name in ("sample_rate", "adc_bits")}
    is_preset = len(data) == 1 and not templates and is_preset_name(data[0])
    if read_options and (is_preset or templates):
        option, value = next(iter(read_options.items()))
        raise PulsesmithError(f"--{option.replace('_', '-')} is only for files of recorded pulses, but is {value}")
    source: Any = data[0]
    if not is_preset:
        inputs = [
            (name, file if templates else _read_recording(read, file)) for name, file in map(parse_class_argument, data)
        ]
        source = [item if name is None else (name, item) for name, item in inputs]
    recording = ps.simulate(
        source,
        events,
        seed=seed,
        samples=samples,
        templates=templates,
        heights=heights,
        noise=noise,
        photoelectron_area=photoelectron_area,
        baseline_level=baseline_level,
        polarity=polarity,
        output_rate=output_rate,
        output_bits=output_bits,
        **digitizer_options,
    )
    recording.save(output, force=force)
    if isinstance(recording, SimulatedRecording):
        print(_format_detector(recording.detector))
    print(f"Wrote {events:,} simulated pulses to {output}")


def _read_recording(read: Reader, file: str) -> ps.Recording:
    try:
        return read(file)
    except PulsesmithError as error:
        if "not an integer ADC code" not in str(error):
            raise
        raise PulsesmithError(f"{error}; if they are mean pulses, add --templates") from error


def _parse_heights(arguments: list[str]) -> tuple[float, float] | dict[str, tuple[float, float]] | None:
    heights = {}
    for text in arguments:
        if not (match := _HEIGHT_PATTERN.fullmatch(text)):
            raise PulsesmithError(f"--height takes codes, such as 500, 100:2000 or gamma=100:2000, not {text!r}")
        heights[(match[1] or "").strip().casefold()] = float(match[2]), float(match[3] or match[2])
    if len(heights) < len(arguments) or ("" in heights and len(heights) > 1):
        raise PulsesmithError(
            f"--height is repeated as {arguments}; set it once for all classes, or once for each as CLASS=LOW:HIGH"
        )
    return heights.get("") or heights or None


def _format_detector(detector: Detector) -> str:
    import numpy as np

    from pulsesmith.data import format_rate

    digitizer, area = detector.digitizer, detector.photoelectron_area
    lines = [
        f"Records of {digitizer.record_length:,} samples at {format_rate(digitizer.sample_rate_hz)} from "
        f"{digitizer.adc}. The pulses are {'positive' if detector.sign > 0 else 'negative'}, and clip at a height of "
        f"{detector.headroom:,.0f}.",
        f"Baseline {detector.baseline_level:.1f}, noise {digitizer.noise:.2f} codes, "
        + (f"photoelectron area {area:.3g} codes." if area else "no photon noise."),
    ]
    for name, template in detector.templates.items():
        spectrum = detector.get_spectrum(name)
        low, median, high = np.exp(np.interp((0, 50, 100), list(spectrum), np.log(list(spectrum.values()))))
        rise_time_ns = template.rise_time * 1e9 / digitizer.sample_rate_hz
        trend = "" if template.trend is None else "; the shape changes with the height"
        lines.append(
            f"{name}: heights {low:,.0f} to {high:,.0f}, median {median:,.0f}; rise {rise_time_ns:,.1f} ns{trend}"
        )
    return "\n".join(lines)
