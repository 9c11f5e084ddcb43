"""Conversion of recordings for a model that was trained with `--target-rate` or `--target-bits`."""

import warnings
from dataclasses import replace

from pulsesmith.data.recording import Recording
from pulsesmith.data.units import format_rate, is_same_rate
from pulsesmith.dsp.resampling import convert_records
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Input, Model


def format_input(model_input: Input) -> str:
    """Return the record length, sample rate and ADC width of `model_input` as text."""
    rate_text = format_rate(model_input.sample_rate_hz)
    return f"{model_input.record_length} samples at {rate_text} and {model_input.adc.bits} bits"


def convert_source_recording(model: Model, pulses: Recording) -> Recording:
    """Return `pulses` converted to the input of `model` if they are from its source ADC, and otherwise unchanged.

    A conversion gives a warning. Raises `PulsesmithError` if only the record length is that of the source ADC.
    """
    if not (model.training and (source := model.training.source_adc)):
        return pulses
    source_input, target = source.input, model.input
    if pulses.records.shape[1] != source_input.record_length:
        return pulses
    prefix = f"{pulses.source}: " * bool(pulses.source)
    conversion_text = f"from {format_input(source_input)} to {format_input(target)}"
    has_source_rate = is_same_rate(pulses.sample_rate_hz or source_input.sample_rate_hz, source_input.sample_rate_hz)
    if source_input.record_length == target.record_length:
        # Only the width distinguishes the two ADCs.
        if pulses.adc_bits is None:
            bits = source_input.adc.bits
            remedy = f"add --adc-bits {bits}" if pulses.source else f"pass a Recording with adc_bits={bits}"
            warnings.warn(
                f"{prefix}the ADC width is unknown, so the codes are assumed to have the model's {target.adc.bits} "
                f"bits: {remedy} to convert records of the ADC that recorded the training data",
                stacklevel=2,
            )
        if pulses.adc_bits != source_input.adc.bits or not has_source_rate:
            return pulses
    elif not has_source_rate or pulses.adc_bits not in (None, source_input.adc.bits):
        actual = f"{pulses.adc_bits} bits" if has_source_rate else format_rate(pulses.sample_rate_hz or 0)
        raise PulsesmithError(
            f"the records have {source_input.record_length} samples at {actual}, but the model's training converted "
            f"its data {conversion_text}; expected one of those two inputs"
        )
    records = convert_records(source_input.validate_records(pulses.records), source, target, model.training.seed)
    assumption = "; their sample rate is unknown, so only their length identifies them" * (
        pulses.sample_rate_hz is None and source_input.sample_rate_hz != target.sample_rate_hz
    )
    warnings.warn(f"{prefix}converted the records {conversion_text}, as in training{assumption}", stacklevel=2)
    return replace(pulses, records=records, sample_rate_hz=target.sample_rate_hz, adc_bits=target.adc.bits)


def validate_stream_width(model: Model, stream: Recording) -> None:
    """Raise `PulsesmithError` if `stream` has the ADC width from which the training of `model` converted its data.

    Streams are not converted. An unknown width gives a warning, unless the sample rate identifies the target ADC.
    """
    if not (model.training and (source := model.training.source_adc)):
        return
    source_bits, target_bits = source.input.adc.bits, model.input.adc.bits
    if source_bits == target_bits:
        return
    prefix = f"{stream.source}: " * bool(stream.source)
    if stream.adc_bits == source_bits:
        raise PulsesmithError(
            f"{prefix}the stream has {source_bits} bits, but the model's input has {target_bits}, and only triggered "
            "records are converted: cut the stream with `trigger`"
        )
    if stream.adc_bits is None and (
        stream.sample_rate_hz is None or source.input.sample_rate_hz == model.input.sample_rate_hz
    ):
        warnings.warn(
            f"{prefix}the ADC width is unknown, so the codes are assumed to have the model's {target_bits} bits, not "
            f"the {source_bits} bits of the training data: give --adc-bits",
            stacklevel=2,
        )
