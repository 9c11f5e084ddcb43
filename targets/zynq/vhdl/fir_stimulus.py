"""Stream stimuli for the test bench of the FIR core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.vhdl.core import QUEUE_DEPTH
from pulsesmith.codegen.vhdl.fir.emitter import PULSE_QUEUE_DEPTH
from pulsesmith.model import EVENT, Fir, Model, Records, Stream
from pulsesmith.model.results import select_fields
from pulsesmith.model.streaming.front_end import FIRST_RESTORED_SAMPLE, RESTORER_BLOCK_LENGTH
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from pulsesmith.testing.streams import generate_saturation_streams, generate_stress_stream, get_pulse_spacing

# Enough for a core with many times the expected latency.
_TRAILING_SAMPLE_COUNT = 128
_MAX_BURST_BEATS = PULSE_QUEUE_DEPTH // 2


def build_stream(model: Model, records: Records, max_sample_count: int) -> Records:
    """Return at most `max_sample_count` codes: windows of `records`, back to back on the baseline of `model`."""
    conditioning, adc = model.conditioning, model.input.adc
    points = conditioning(records[:: -(-len(records) * conditioning.window.points // max_sample_count)]).points.ravel()[
        :max_sample_count
    ]
    # A restorer needs its first blocks to find the baseline.
    points = np.pad(points, (FIRST_RESTORED_SAMPLE if model.stream_front_end else 0, 0))
    return adc.validate_codes(np.clip(conditioning.fixed_baseline + conditioning.sign * points, *adc.range))


def build_nominal_stimulus(model: Model, architecture: Architecture, fir: Fir, stream: Records) -> Stimulus:
    """Return a stimulus that sends `stream` without gaps or stalls, so that beat indices equal clock counts.

    `fir` is the decision stage of `model`, and `architecture` describes its core. For several samples per
    clock, that holds only for the first burst.
    """
    stimulus = Stimulus(model, architecture)
    stimulus.set_stall_rates(0, 0)
    return _send_stream(stimulus, model, append_baseline(model, fir, stream))


def append_baseline(model: Model, fir: Fir, stream: Records) -> NDArray[Any]:
    """Return `stream` followed by the baseline of `model`, for long enough that `fir` outputs its last result."""
    return np.append(stream, np.full(fir.taps + _TRAILING_SAMPLE_COUNT, model.conditioning.fixed_baseline))


def build_stress_stimuli(model: Model, architecture: Architecture, fir: Fir, stream: Records) -> list[Stimulus]:
    """Return stimuli that send `stream` to the core `architecture` of `model`, whose decision stage is `fir`.

    They cover a reset within a pulse, gaps and stalls, modified registers, a full queue and a drifting baseline.
    """
    conditioning, (low, high) = model.conditioning, model.input.adc.range
    reset_stimulus = Stimulus(model, architecture)
    reset_stimulus.set_stall_rates(30, 30)
    reset_stimulus.send_records(np.full((1, 2 * fir.taps), high if conditioning.sign > 0 else low))
    reset_stimulus.apply_reset()

    modified_baseline = conditioning.fixed_baseline + (1 if conditioning.fixed_baseline < high else -1)
    changes = {
        "threshold": fir.threshold // 2 + 1,
        "release": fir.threshold // 3,
        "base_reference": fir.base_reference // 2 - 1 + 64 * fir.threshold,
        "tie_height": fir.tie_height // 2,
        "saturation": (fir.saturation + modified_baseline) // 2,
        "dead_time": fir.dead_time // 2 + fir.taps,
    }
    modified_stages = {
        "decision": fir.model_copy(update=changes),
        "conditioning": conditioning.model_copy(update={"fixed_baseline": modified_baseline}),
    }
    threshold_stimulus = Stimulus(model, architecture)
    threshold_stimulus.set_stall_rates(0, 20)
    threshold_stimulus.write_registers(**changes, baseline=modified_baseline, packet=3)

    overflow_stimulus = Stimulus(model, architecture)
    overflow_stimulus.set_stall_rates(0, 100)
    stimuli = [
        _send_stream(reset_stimulus, model, stream),
        _send_stream(threshold_stimulus, model.model_copy(update=modified_stages), stream),
        _send_stream(overflow_stimulus, model, stream, capacity=QUEUE_DEPTH),
    ]
    if fir.restorer:
        pulse_count = max(len(stream) // (2 * get_pulse_spacing(model)), 4)
        for words in (generate_stress_stream(model, pulse_count), *generate_saturation_streams(model)):
            stimulus = Stimulus(model, architecture)
            stimulus.set_stall_rates(10, 0)
            stimuli.append(_send_stream(stimulus, model, words))
    return stimuli


def send_bursts(stimulus: Stimulus, words: NDArray[Any]) -> None:
    """Add `words` to `stimulus`, with pauses in which the pulse queue of a wide core drains."""
    lane_count = stimulus.architecture.samples_per_clock
    chunk_length = len(words) if lane_count == 1 else _MAX_BURST_BEATS * lane_count
    for start in range(0, len(words), chunk_length):
        if start:
            stimulus.wait_clocks(chunk_length)
        stimulus.send_samples(words[start : start + chunk_length])


def list_stream_registers(reference: Stream) -> dict[str, int]:
    """Return the expected values of the status registers, after the samples that `reference` has processed."""
    baseline = reference.trigger.baseline
    return {"vetoed": reference.counts.missed, **({} if baseline is None else {"stream_baseline": baseline})}


def _send_stream(stimulus: Stimulus, model: Model, words: NDArray[Any], capacity: int | None = None) -> Stimulus:
    """Send `words` to a core that now computes `model`, and that can store only `capacity` results."""
    reference = Stream(model)
    lane_count = stimulus.architecture.samples_per_clock
    # With a restorer, the reference processes only complete blocks.
    words = words[: len(words) - len(words) % (RESTORER_BLOCK_LENGTH if model.stream_front_end else lane_count)]
    events = select_fields(reference.push(words), EVENT)
    send_bursts(stimulus, words)
    return stimulus.finish_stream(events, capacity, **list_stream_registers(reference))
