"""Validation of the blocks that readers yield, which is the same for every format."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pulsesmith.data import volts
from pulsesmith.data.read_options import Channel, Selection
from pulsesmith.data.readers.base import Block, DataFile
from pulsesmith.data.recording import Recording, validate_integer_streams
from pulsesmith.data.sample_type import decode_twos_complement
from pulsesmith.data.units import MIN_SAMPLE_RATE_HZ, format_rate, is_same_rate, parse_rate
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model.input import Adc, validate_integer_samples

NO_WAVEFORMS_MESSAGE = (
    "the run was saved without waveforms (record length 0): record it again with waveform saving enabled"
)


@dataclass
class ChannelCounts:
    """The counts and the record length of one channel of one file."""

    event_count: int = 0
    fake_event_count: int = 0
    length: int | None = None

    def validate_length(self, length: int, selection: Selection) -> None:
        """Raise `PulsesmithError` if `length` is 0, or differs from the earlier records or from `selection`."""
        if self.length not in (None, length):
            raise PulsesmithError(
                f"the record length changes from {self.length:,} to {length:,} samples; it must be constant"
            )
        if not length:
            raise PulsesmithError(NO_WAVEFORMS_MESSAGE)
        _reconcile_option("--record-length", selection.record_length, length, "{} samples per record".format)
        self.length = length


def build_recording(file: DataFile, channel: Channel, block: Block) -> Recording:
    """Return `block`, which is from `channel` of `file`, as a recording of ADC codes.

    Raises `PulsesmithError` if a sample is not a valid code, or if the file contradicts a read option.
    """
    if block.sample_rate_hz is not None and 0 < block.sample_rate_hz < MIN_SAMPLE_RATE_HZ:
        minimum = format_rate(MIN_SAMPLE_RATE_HZ)
        raise PulsesmithError(
            f"the file's sample rate is {format_rate(block.sample_rate_hz)}; the minimum is {minimum}"
        )
    rate = None if block.sample_rate_hz is None else parse_rate(block.sample_rate_hz)
    rate = _reconcile_option("--sample-rate", file.selection.sample_rate_hz, rate, format_rate, is_same_rate)
    bits = _reconcile_option("--adc-bits", file.selection.adc_bits, block.adc_bits, "{} bits".format)
    try:
        # Strided records are slow to scan, so they are copied first.
        samples = (validate_integer_streams if file.selection.stream else validate_integer_samples)(
            np.ascontiguousarray(block.samples)
        )
    except PulsesmithError as error:
        raise PulsesmithError(str(error).replace("convert volts to codes first", volts.VOLTS_HINT)) from error
    if block.step is None and not block.is_decoded:
        samples = decode_twos_complement(samples, file.selection.sample_type)
    return Recording(
        Adc.from_samples(samples, bits).validate_codes(samples),
        rate,
        bits,
        block.labels,
        str(file.path),
        simulated=block.simulated,
        times_ps=block.times_ps,
        label_note=block.label_note,
        channel=channel.number,
        flags=block.flags,
        polarity=block.polarity,
        volts_per_code=block.step and block.step * (block.unit or 1),
        continuous=block.is_stream_segment or file.selection.stream,
    )


def _reconcile_option[Value: (int, float)](
    option: str,
    option_value: Value | None,
    file_value: Value | None,
    format_value: Callable[[Value], str],
    is_equal: Callable[[Value, Value], bool] = lambda first, second: first == second,
) -> Value | None:
    """Return the file's value or else the option's. Raise `PulsesmithError` if they contradict each other."""
    if option_value is not None and file_value is not None and not is_equal(option_value, file_value):
        raise PulsesmithError(f"the file has {format_value(file_value)}, but {option} is {format_value(option_value)}")
    return option_value if file_value is None else file_value


def validate_compatible(first: Recording, other: Recording, allows_length_mismatch: bool) -> None:
    """Raise `PulsesmithError` if `first` and `other` cannot be from one run.

    With `allows_length_mismatch`, their record lengths may differ.
    """
    rates = first.sample_rate_hz, other.sample_rate_hz
    if first.records.shape[1] != other.records.shape[1] and not allows_length_mismatch:
        quantity, values = "record lengths", [f"{recording.records.shape[1]:,}" for recording in (first, other)]
    elif rates[0] and rates[1] and not is_same_rate(rates[0], rates[1]):
        quantity, values = "sample rates", [format_rate(rates[0]), format_rate(rates[1])]
    elif first.adc_bits and other.adc_bits and first.adc_bits != other.adc_bits:
        quantity, values = "ADC widths", [f"{recording.adc_bits} bits" for recording in (first, other)]
    elif (first.volts_per_code is None) != (other.volts_per_code is None):
        quantity, values = (
            "units",
            ["codes" if recording.volts_per_code is None else "volts" for recording in (first, other)],
        )
    elif not math.isclose(first.volts_per_code or 0, other.volts_per_code or 0, rel_tol=1e-3):
        steps = [f"{recording.volts_per_code:.5g} V in {recording.source}" for recording in (first, other)]
        raise PulsesmithError(f"the code steps differ: {', '.join(steps)}: give one with --volts-per-code")
    # The labelled events are likely to be duplicates.
    elif bool(first.label_note) != bool(other.label_note):
        quantity, values = (
            "contents",
            ["`label`'s output" if recording.label_note else "raw pulses" for recording in (first, other)],
        )
    else:
        return
    raise PulsesmithError(f"the {quantity} differ: {values[0]} in {first.source}, {values[1]} in {other.source}")


@contextmanager
def offset_event_indices(first_event_index: int) -> Iterator[None]:
    """Re-raise a `PulsesmithError` with `first_event_index` added to the event index in its message."""
    try:
        yield
    except PulsesmithError as error:
        message = re.sub(r"(?<=of event )\d+", lambda event: str(int(event[0]) + first_event_index), str(error))
        raise PulsesmithError(message) from error


@contextmanager
def translate_read_errors(name: str) -> Iterator[None]:
    """Raise I/O and memory errors as `PulsesmithError`, and prefix each error with `name`."""
    with prefix_errors(name):
        try:
            yield
        except OSError as error:
            raise PulsesmithError(f"cannot read the file: {error.strerror or error}") from error
        except MemoryError as error:
            raise PulsesmithError("the data does not fit in memory: split the file") from error
