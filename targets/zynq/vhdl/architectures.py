"""The description of a generated VHDL core: its design units, its timing and its size."""

from typing import Annotated

from pydantic import AfterValidator, Field

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.model.base import FrozenModel, translate_validation_error
from pulsesmith.model.streaming.front_end import DURATION_RANGE
from pulsesmith.targets.frequency import format_frequency
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.boards import CLOCK_MHZ

ARCHITECTURE_SUFFIX = "_form.json"
SAMPLES_PER_CLOCK_OPTIONS = (1, 2, 4, 8)
_RATE_TOLERANCE = 1.001


def validate_samples_per_clock(samples_per_clock: int) -> int:
    """Return `samples_per_clock`, or raise `PulsesmithError` if it is not one of `SAMPLES_PER_CLOCK_OPTIONS`."""
    if type(samples_per_clock) is not int or samples_per_clock not in SAMPLES_PER_CLOCK_OPTIONS:
        raise PulsesmithError(f"--samples-per-clock is {samples_per_clock!r}; expected 1, 2, 4 or 8")
    return samples_per_clock


class Architecture(FrozenModel):
    """The content of `psd_form.json` in a generated directory."""

    units: tuple[Annotated[str, Field(pattern=r"^\w+$")], ...]
    """The design units in compile order, with the top level last."""
    interval: Annotated[int, Field(ge=1, le=DURATION_RANGE.high)] = 1
    """The minimum clocks from the start of one record to the next in record mode. It is 1 for the FIR."""
    latency: Annotated[int, Field(ge=0, le=2**24)] = 0
    """The maximum clocks from a record's last sample to its result."""
    dsp: int = 0
    lut: int = 0
    """An estimate."""
    verilog: bool = False
    loadable: bool = False
    samples_per_clock: Annotated[int, AfterValidator(validate_samples_per_clock)] = 1
    adjacent_spacing: Annotated[int, Field(ge=1, le=DURATION_RANGE.high)] | None = None
    """The record length, if a stream's records may follow each other without a gap."""

    @property
    def spacing(self) -> int:
        """The minimum samples from one trigger of a stream to the next."""
        return self.adjacent_spacing or self.interval * self.samples_per_clock

    @classmethod
    def from_directory(cls, directory: OutputDirectory) -> Architecture:
        """Read the architecture file in `directory`, or raise `PulsesmithError` if it is missing or invalid."""
        path = directory.get_file(ARCHITECTURE_SUFFIX)
        with translate_validation_error(f"{path} is corrupt"):
            return cls.model_validate_json(path.read_bytes())

    def list_sources(self, name: str) -> list[str]:
        """Return the names of the core's VHDL files for the prefix `name`, in compile order."""
        return [f"{name}_{unit}.vhd" for unit in self.units]

    def summarize(self, model: Model) -> list[str]:
        """Return sentences on the size, the throughput and the latency of this core for `model`."""
        dsp_text = f"{self.dsp} DSP slice{'s' * (self.dsp > 1)}" if self.dsp else "no DSP slices"
        lines = [f"The core uses {dsp_text} and about {round(self.lut, -2):,} LUT."]
        lane_count, sample_rate_hz = self.samples_per_clock, model.input.sample_rate_hz
        lines.append(
            f"It takes {lane_count} sample{'s' * (lane_count > 1)} per clock on a {16 * lane_count}-bit s_axis, "
            f"up to {lane_count * CLOCK_MHZ:,} MS/s at {CLOCK_MHZ} MHz."
        )
        if (model.fir or model.front_end) and not is_rate_supported(sample_rate_hz, lane_count):
            lines.append(
                f"A live ADC needs a clock of {sample_rate_hz / lane_count / 1e6:g} MHz; "
                f"the core is pipelined for {CLOCK_MHZ} MHz."
            )
        if model.fir and lane_count > 1:
            return [
                *lines,
                f"Pulses wait in a queue for the correlators. Each takes about {model.fir.taps + lane_count} clocks "
                "plus one for each of its samples; pulses that find the queue full are counted as dropped.",
            ]
        if model.fir:
            return [*lines, f"The latency is {self.latency} clocks from the last needed sample."]
        record_rate = format_frequency(CLOCK_MHZ * 1e6 / self.interval)
        lines.append(
            f"It accepts a record every {self.interval:,} clocks ({record_rate} at {CLOCK_MHZ} MHz); "
            f"the latency is at most {self.latency:,} clocks from the last sample."
        )
        if not model.front_end:
            return [*lines, "The model has no front end, so the core accepts triggered records, but no stream."]
        dead_time = max(self.spacing, model.front_end.hold_off)
        return [
            *lines,
            f"In stream mode, the dead time after each pulse is {dead_time:,} samples "
            f"({1e6 * dead_time / sample_rate_hz:.3g} us).",
        ]


def is_rate_supported(sample_rate_hz: float, samples_per_clock: int) -> bool:
    """Return whether `samples_per_clock` sustain `sample_rate_hz`, which may have the error of a measured rate."""
    return sample_rate_hz <= _RATE_TOLERANCE * samples_per_clock * CLOCK_MHZ * 1e6
