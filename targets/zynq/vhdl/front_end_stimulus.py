"""Stream stimuli for a core with a front end. Each has complete blocks, because the reference lags within a block."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.vhdl.core import QUEUE_DEPTH
from pulsesmith.model import EVENT, Model, Records, Stream
from pulsesmith.model.results import select_fields
from pulsesmith.model.streaming.front_end import DURATION_RANGE, FIRST_RESTORED_SAMPLE, RESTORER_BLOCK_LENGTH, FrontEnd
from pulsesmith.targets.zynq.interface import compute_min_dead_time
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus
from pulsesmith.testing.streams import build_modified_thresholds, generate_stress_stream

_Segment = tuple[dict[str, int], NDArray[Any]]
_SHORT_HOLD_OFFS = (0, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 23)


def build_nominal_stimulus(
    model: Model, architecture: Architecture, front_end: FrontEnd, records: Records, sample_count: int
) -> Stimulus:
    """Return a stimulus of about `sample_count` samples from across `records`, on one baseline, without gaps or stalls.

    `front_end` belongs to `model`, and `architecture` describes its core.
    """
    adc, gap_length = model.input.adc, architecture.spacing - model.input.record_length + 2 * RESTORER_BLOCK_LENGTH
    selected_records = records[:: -(-len(records) // max(sample_count // (architecture.spacing + gap_length), 2))]
    baselines = np.rint(model.conditioning.compute_baseline(selected_records))
    heights = np.pad(
        np.pad(selected_records - baselines, [(0, 0), (0, gap_length)]).ravel(),
        (front_end.first_armed, architecture.spacing),
    )
    codes = adc.validate_codes(np.clip(np.rint(np.median(baselines)) + heights, *adc.range))
    stimulus = Stimulus(model, architecture)
    stimulus.set_stall_rates(0, 0)
    return send_stream(stimulus, [({}, front_end.coding.encode_codes(codes, adc))])


def build_stress_stimuli(
    model: Model, architecture: Architecture, front_end: FrontEnd, sample_count: int
) -> list[Stimulus]:
    """Return stimuli of about `sample_count` samples for the core `architecture` of `model`, which has `front_end`.

    They cover a reset within a record, gaps and stalls, thresholds that change within a stream, a full queue, and
    rising edges in quick succession.
    """
    # The pulses of a stress stream are spaced around the trigger's limits, one of which is the core's minimum spacing.
    padded_model = model.model_copy(
        update={"input": model.input.model_copy(update={"record_length": architecture.spacing})}
    )
    pulse_count = max(sample_count // (2 * architecture.spacing), 4)
    spikes = generate_spikes(model, front_end, architecture.spacing, min(max(2 * pulse_count, 2), QUEUE_DEPTH + 4))

    reset_stimulus = Stimulus(model, architecture)
    reset_stimulus.set_stall_rates(30, 30)
    reset_stimulus.send_records(
        spikes[None, : front_end.first_armed + (model.input.record_length - front_end.pre_trigger) // 2]
    )
    reset_stimulus.apply_reset()

    changes = build_modified_thresholds(model).model_dump(exclude={"histogram_shift"})
    changes["dead_time"] = min(architecture.spacing + RESTORER_BLOCK_LENGTH + 1, DURATION_RANGE.high)
    first_words, second_words, third_words = np.array_split(
        _split_into_blocks(generate_stress_stream(padded_model, pulse_count, seed=1)), 3
    )
    threshold_stimulus = Stimulus(model, architecture)
    threshold_stimulus.set_stall_rates(0, 20)
    threshold_stimulus.write_registers(packet=3)

    overflow_stimulus = Stimulus(model, architecture)
    overflow_stimulus.set_stall_rates(0, 100)
    return [
        send_stream(reset_stimulus, [({}, generate_stress_stream(padded_model, pulse_count))]),
        send_stream(
            threshold_stimulus,
            [
                ({}, first_words),
                (changes, second_words),
                ({"dead_time": architecture.spacing, "hold_off": 1}, third_words),
            ],
        ),
        send_stream(overflow_stimulus, [({"hold_off": 0}, spikes)], capacity=QUEUE_DEPTH),
        _build_short_hold_off_stimulus(model, architecture, front_end),
    ]


def _build_short_hold_off_stimulus(model: Model, architecture: Architecture, front_end: FrontEnd) -> Stimulus:
    """Return a stimulus with several rising edges in each beat, under hold-offs that end in any lane."""
    rng, stimulus = np.random.default_rng(0), Stimulus(model, architecture)
    stimulus.set_stall_rates(10, 0)
    levels = np.array([0, front_end.release, front_end.release + 1, front_end.threshold + 1])
    segments: list[_Segment] = [({}, _encode_heights(model, front_end, np.zeros(FIRST_RESTORED_SAMPLE, int)))]
    for hold_off in _SHORT_HOLD_OFFS:
        heights = rng.choice(levels, RESTORER_BLOCK_LENGTH, p=[0.4, 0.1, 0.1, 0.4])
        segments.append(({"hold_off": hold_off}, _encode_heights(model, front_end, heights)))
    return send_stream(stimulus, segments)


def generate_spikes(model: Model, front_end: FrontEnd, spacing: int, spike_count: int) -> NDArray[np.uint16]:
    """Return `spike_count` pulses of one sample each, `spacing` samples apart, for the `front_end` of `model`."""
    heights = np.zeros(front_end.first_armed + spike_count * spacing + RESTORER_BLOCK_LENGTH, dtype=np.int32)
    heights[front_end.first_armed :: spacing][:spike_count] = front_end.threshold + 1 + np.arange(spike_count)
    return _encode_heights(model, front_end, heights)


def _encode_heights(model: Model, front_end: FrontEnd, heights: NDArray[Any]) -> NDArray[np.uint16]:
    """Return the words for `heights` above a baseline at the rail, clipped at the other rail."""
    adc, sign = model.input.adc, model.conditioning.sign
    codes = adc.range[sign < 0] + sign * np.minimum(heights, 2**adc.bits - 1)
    return front_end.coding.encode_codes(adc.validate_codes(codes), adc)


def _split_into_blocks(words: NDArray[Any]) -> NDArray[Any]:
    return words.ravel()[: words.size // RESTORER_BLOCK_LENGTH * RESTORER_BLOCK_LENGTH].reshape(
        -1, RESTORER_BLOCK_LENGTH
    )


def send_stream(stimulus: Stimulus, segments: Sequence[_Segment], capacity: int | None = None) -> Stimulus:
    """Append `segments` to `stimulus`, expect the reference's events and counts, and return it.

    Each segment is the registers to write, and the words to send after that. The queue stores `capacity` results.
    """
    stream, events = Stream(stimulus.model), []
    stream.set(dead_time=compute_min_dead_time(stimulus.model, stimulus.architecture.spacing))
    for changes, words in segments:
        if changes:
            stimulus.wait_for_results()
            stimulus.write_registers(**changes)
            stream.set(**changes)
        stimulus.send_samples(_split_into_blocks(words).ravel())
        events.append(select_fields(stream.push(_split_into_blocks(words).ravel()), EVENT))
    return stimulus.finish_stream(np.concatenate(events), capacity, **list_stream_registers(stream))


def list_stream_registers(stream: Stream) -> dict[str, int]:
    """Return the values that the front end's registers have after the samples that `stream` has received."""
    counts, baseline = stream.counts, stream.trigger.baseline
    assert baseline is not None
    return {"samples_low": counts.samples, "live_low": counts.live, "missed": counts.missed, "baseline": baseline}
