"""Stimuli that upload parameter blocks to a loadable core, amid records and in mid-stream."""

from dataclasses import dataclass, field
from math import ceil
from typing import override

import numpy as np

from pulsesmith.codegen.vhdl.fir.emitter import BLOCK_REGISTERS
from pulsesmith.codegen.vhdl.parameters import UploadStatus
from pulsesmith.model import EVENT, Fir, Model, Records, Stream
from pulsesmith.model.loadable.block import encode_block, read_parameters
from pulsesmith.model.results import select_fields
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH
from pulsesmith.targets.zynq.interface import RECORD_MODE, compute_min_dead_time
from pulsesmith.targets.zynq.vhdl import fir_stimulus
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.front_end_stimulus import list_stream_registers
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus, count_results
from pulsesmith.testing.parameters import generate_variant, iter_invalid_blocks
from pulsesmith.testing.streams import generate_stress_stream
from pulsesmith.testing.vectors import worst_cases

# A classifier core holds any sums, so it refuses no block for an overflow.
_REFUSALS = {
    "size": UploadStatus.WRONG_LENGTH,
    "crc": UploadStatus.WRONG_CHECKSUM,
    "format": UploadStatus.WRONG_STRUCTURE,
    "structure": UploadStatus.WRONG_STRUCTURE,
    "range": UploadStatus.OUT_OF_RANGE,
}
_FIR_REFUSALS = _REFUSALS | {"overflow": UploadStatus.OUT_OF_RANGE}
# The core does not read these fields, so it does not check their ranges.
_UNCHECKED_FIELDS = ("calibration_gain", "calibration_offset")
# The limits on the simulation's length: for the blocks that are out of range, and for the records of each variant.
_MAX_INVALID_BYTES, _VARIANT_SAMPLES = 2**15, 2**11
_STREAM_PULSE_COUNT, _FIR_STREAM_SAMPLES = 12, 2**10
# More clocks than a sample needs to reach the trigger.
_TRIGGER_CLOCKS = 12
# More clocks than an idle FIR core needs to switch its parameters.
_FIR_SWITCH_CLOCKS = 32


@dataclass
class UploadStimulus(Stimulus):
    """A stimulus that tracks the expected values of the upload registers."""

    upload_registers: dict[str, int] = field(default_factory=dict)

    def send_block(self, block: bytes) -> None:
        """Begin an upload, and write the words of `block`."""
        self.write_registers(upload_start=0)
        offset = self.registers["upload_data"].offset
        self.commands += [f"W {offset} {word}" for word in np.frombuffer(block, "<i4").tolist()]

    def expect_status(self, status: UploadStatus) -> None:
        """Read `upload_status`, which must be `status`."""
        self.commands.append(f"R {self.registers['upload_status'].offset}")
        self.words.append(status)
        self.upload_registers["upload_status"] = status

    def expect_switch(self, model: Model, event_count: int) -> None:
        """Expect the registers to show that `model` classifies all but the first `event_count` events."""
        hash_high, hash_low = divmod(int(model.hash, 16), 2**32)
        self.upload_registers = {"hash_low": hash_low, "hash_high": hash_high, "upload_event": event_count}
        if model.fir:
            values = read_parameters(model)
            self.upload_registers |= {register: int(values[name]) for name, register in BLOCK_REGISTERS.items()}
        self.model = model

    @override
    def read_registers(self, **expected_registers: int) -> Stimulus:
        return super().read_registers(**expected_registers, **self.upload_registers)


def build_upload_stimuli(model: Model, architecture: Architecture, records: Records) -> list[Stimulus]:
    """Return stimuli that upload valid and invalid blocks to the core `architecture` of `model`, and use `records`.

    Each needs its own simulation, because a reset does not restore the parameters. The list is empty if the core is
    not loadable.
    """
    if not architecture.loadable:
        return []
    record_count = max(_VARIANT_SAMPLES // max(architecture.spacing, model.input.record_length), 4)
    stimuli = [
        _build_record_uploads(model, architecture, records, record_count),
        _build_refused_uploads(model, architecture, _subsample(records, record_count)),
    ]
    if model.fir:
        return [*stimuli, _build_fir_stream_uploads(model, architecture, model.fir, records)]
    return [*stimuli, _build_stream_uploads(model, architecture)] if model.front_end else stimuli


def _subsample(records: Records, record_count: int) -> Records:
    selected_records: Records = records[np.linspace(0, len(records) - 1, record_count).astype(int)]
    return selected_records


def _build_record_uploads(model: Model, architecture: Architecture, records: Records, record_count: int) -> Stimulus:
    """Commit a block within a record that others follow without a gap: to an ordinary variant, then an extreme one."""
    stimulus, lane_count = UploadStimulus(model, architecture), architecture.samples_per_clock
    split_index = (ceil(model.input.record_length / lane_count) - 1) * lane_count
    for variant in (generate_variant(model, seed=1), generate_variant(model, seed=2, is_extreme=True)):
        selected_records = np.vstack(
            [_subsample(batch, record_count // 2) for batch in (records, worst_cases(variant))]
        )
        stimulus.write_registers(mode=RECORD_MODE)
        stimulus.send_block(encode_block(variant))
        stimulus.send_records(selected_records[:2])
        stimulus.send_records(selected_records[:1, :split_index])
        stimulus.write_registers(upload_commit=0)
        if split_index:
            # The incomplete record still needs the previous bank, so another upload must be ignored.
            stimulus.send_block(bytes(4 * RESTORER_BLOCK_LENGTH))
            stimulus.expect_status(UploadStatus.PENDING)
            stimulus.send_records(selected_records[:1, split_index:])
        stimulus.send_records(selected_records)

        earlier_results = stimulus.model.reference(selected_records[[0, 1, 0] if split_index else [0, 1]])
        results = np.concatenate([earlier_results, variant.reference(selected_records)])
        stimulus.expect_results(results, last=False)
        stimulus.expect_switch(variant, len(earlier_results))
        stimulus.read_registers(**count_results(results))
    if model.fir:
        # A reset must return the registers to the values of the uploaded block, or they would mix two models.
        stimulus.apply_reset()
        stimulus.write_registers(mode=RECORD_MODE)
        stimulus.expect_switch(stimulus.model, 0)
        stimulus.finish_records(selected_records[:2])
    return stimulus


def _build_refused_uploads(model: Model, architecture: Architecture, records: Records) -> Stimulus:
    stimulus, valid_block = UploadStimulus(model, architecture), encode_block(generate_variant(model, seed=3))
    statuses = _FIR_REFUSALS if model.fir else _REFUSALS
    refusals = [
        (block.content, statuses[block.error])
        for block in iter_invalid_blocks(model)
        if block.error in statuses and not block.description.startswith(_UNCHECKED_FIELDS)
    ]
    range_refusals = [refusal for refusal in refusals if refusal[1] == UploadStatus.OUT_OF_RANGE]
    stride = ceil(len(range_refusals) * len(valid_block) / _MAX_INVALID_BYTES)
    refusals = [refusal for refusal in refusals if refusal not in range_refusals] + range_refusals[::-stride]
    stimulus.write_registers(mode=RECORD_MODE)
    for block, status in [*refusals, (valid_block + bytes(4), UploadStatus.WRONG_LENGTH)]:
        stimulus.send_block(block)
        stimulus.write_registers(upload_commit=0)
        stimulus.expect_status(status)
    stimulus.send_block(valid_block)
    stimulus.expect_status(UploadStatus.RECEIVING)
    return stimulus.finish_records(records)


def _build_stream_uploads(model: Model, architecture: Architecture) -> Stimulus:
    """Commit blocks right after triggers, while those records are still being captured."""
    spacing = max(architecture.spacing, model.input.record_length)
    padded_model = model.model_copy(update={"input": model.input.model_copy(update={"record_length": spacing})})
    words = generate_stress_stream(padded_model, _STREAM_PULSE_COUNT, seed=2)
    words = words[: len(words) // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH]
    models = [model, generate_variant(model, seed=4), generate_variant(model, seed=5, is_extreme=True)]
    streams = [Stream(variant) for variant in models]
    for stream in streams:
        # An upload does not change the trigger's registers.
        thresholds = model.thresholds.model_dump(include={"threshold", "release", "hold_off"})
        stream.set(**thresholds, dead_time=compute_min_dead_time(model, architecture.spacing))
    events, *variant_events = (select_fields(stream.push(words), EVENT) for stream in streams)

    stimulus, start = UploadStimulus(model, architecture), 0
    for variant, later_events, times in zip(
        models[1:], variant_events, np.array_split(events["time"].astype(np.int64), 3), strict=False
    ):
        if not len(times):
            break
        stimulus.send_block(encode_block(variant))
        stop = max(ceil((times[-1] + 1) / RESTORER_BLOCK_LENGTH) * RESTORER_BLOCK_LENGTH, start)
        stimulus.send_samples(words[start:stop])
        stimulus.wait_clocks(_TRIGGER_CLOCKS)
        stimulus.write_registers(upload_commit=0)
        event_count = int(np.searchsorted(events["time"], stop))
        events[event_count:] = later_events[event_count:]
        stimulus.expect_switch(variant, event_count)
        start = stop + ceil(spacing / RESTORER_BLOCK_LENGTH) * RESTORER_BLOCK_LENGTH
        stimulus.send_samples(words[stop:start])
        stimulus.wait_for_results()
    stimulus.send_samples(words[start:])
    return stimulus.finish_stream(events, **list_stream_registers(streams[0]))


def _build_fir_stream_uploads(model: Model, architecture: Architecture, fir: Fir, records: Records) -> Stimulus:
    """Commit blocks within a stream of `records`. A pulse that depends on samples from both sides must be dropped."""

    def copy_trigger(variant: Model) -> Model:
        """Return `variant` with the trigger of `model` and no dead time, so that all variants have the same pulses."""
        decision = variant.decision.model_copy(
            update={"threshold": fir.threshold, "release": fir.release, "dead_time": 0}
        )
        return variant.model_copy(update={"decision": decision, "conditioning": model.conditioning})

    words = fir_stimulus.append_baseline(model, fir, fir_stimulus.build_stream(model, records, _FIR_STREAM_SAMPLES))
    words = words[: len(words) // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH]
    first_model, reference = copy_trigger(model), Stream(copy_trigger(model))
    events = select_fields(reference.push(words), EVENT)
    times, is_lost = events["time"].astype(np.int64), np.zeros(len(events), np.bool_)

    stimulus, start = UploadStimulus(model, architecture), 0
    stimulus.write_registers(dead_time=0)
    for seed, part_times in zip((4, 5), np.array_split(times, 3)[1:], strict=True):
        if not len(part_times):
            break
        stop = ceil((part_times[0] + 1) / RESTORER_BLOCK_LENGTH) * RESTORER_BLOCK_LENGTH
        if not max(start, fir.taps) < stop <= times[-1] - fir.peak_tap_index:
            continue
        variant = copy_trigger(generate_variant(model, seed, is_extreme=seed == 5))
        stimulus.send_block(encode_block(variant))
        fir_stimulus.send_bursts(stimulus, words[start:stop])
        stimulus.wait_for_results()
        stimulus.write_registers(upload_commit=0)
        stimulus.wait_clocks(_FIR_SWITCH_CLOCKS)
        complete_count = len(Stream(first_model).push(words[:stop]))
        is_lost[complete_count : np.searchsorted(times, stop + fir.peak_tap_index)] = True
        events[complete_count:] = select_fields(Stream(variant).push(words), EVENT)[complete_count:]
        stimulus.expect_switch(variant, int((~is_lost[:complete_count]).sum()))
        start = stop
    fir_stimulus.send_bursts(stimulus, words[start:])
    expected_registers = fir_stimulus.list_stream_registers(reference) | {"dropped": int(is_lost.sum())}
    return stimulus.finish_stream(events[~is_lost], **expected_registers)
