"""The latency and the interval of a VHDL core, measured from the clocks of its simulated results."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pulsesmith.model import Model, Records
from pulsesmith.model.stages.fir import find_runs
from pulsesmith.model.streaming.fir_trigger import FirConditioner
from pulsesmith.targets.target import Cost
from pulsesmith.targets.zynq.vhdl import fir_stimulus
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.testbench import Responses


def add_fir_timing(model: Model, architecture: Architecture, cost: Cost, stream: Records, responses: Responses) -> Cost:
    """Return `cost` with the clocks from the last needed sample of a pulse to the transfer of its result.

    `responses` are those of the FIR core `architecture` of `model` to the nominal stimulus of `stream`. A core with
    several samples per clock queues its pulses, so its latency is that of the pulse that waited least.
    """
    fir = model.fir
    assert fir
    codes = fir_stimulus.append_baseline(model, fir, stream)
    is_high = FirConditioner(fir, model.conditioning, model.input.adc).push(codes, model.thresholds)["high"]
    start, stop = find_runs(is_high)
    _, event_indices, pulse_indices = np.intersect1d(responses.beats["time"], start, return_indices=True)
    last_clocks = (stop[pulse_indices] - 1 + fir.lookahead) // architecture.samples_per_clock
    latencies = responses.clocks[event_indices] - last_clocks
    return replace(
        cost, latency_clocks=_get_max_clocks(np.sort(latencies)[: 1 if architecture.samples_per_clock > 1 else None])
    )


def add_classifier_timing(
    model: Model,
    architecture: Architecture,
    cost: Cost,
    record_responses: Responses,
    stream_responses: Sequence[Responses],
) -> Cost:
    """Return `cost` with the interval, and the clocks from a record's last sample to the transfer of its result.

    `record_responses` and the first of `stream_responses` are those of the core `architecture` of `model` to records
    and to a stream without gaps or stalls.
    """
    last_index, lane_count = model.input.record_length - 1, architecture.samples_per_clock
    last_clocks = architecture.interval * np.arange(len(record_responses.clocks)) + last_index // lane_count
    cost = replace(
        cost,
        latency_clocks=_get_max_clocks(record_responses.clocks - last_clocks),
        interval_clocks=_get_max_clocks(np.diff(record_responses.clocks)),
    )
    if not model.front_end:
        return cost
    record_starts = stream_responses[0].beats["time"].astype(np.int64) - model.front_end.pre_trigger
    latencies = stream_responses[0].clocks - (record_starts + last_index) // lane_count
    return replace(cost, stream_latency_clocks=_get_max_clocks(latencies))


def _get_max_clocks(clocks: NDArray[np.int64]) -> int | None:
    return int(clocks.max()) if len(clocks) else None
