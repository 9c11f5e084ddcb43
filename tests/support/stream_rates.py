"""Measurements of the front end on real muon decays and on simulated streams."""

import numpy as np
from numpy.typing import NDArray

import pulsesmith as ps
from pulsesmith.model import Floats
from pulsesmith.model.streaming.trigger import Trigger
from tests.support.paths import DATA
from tests.support.workloads import make_live_stream


def count_pulses_per_trace(threshold: int = 9) -> NDArray[np.intp]:
    """Return the number of triggers at `threshold` in each real trace of a stopping muon and its electron."""
    traces = ps.read(DATA / "muon-decay" / "traces.npy", sample_rate="250MHz")
    recording = ps.trigger(traces, threshold=threshold)
    assert recording.times_ps is not None
    return np.bincount(recording.times_ps // (4000 * traces.records.shape[1]), minlength=len(traces))


def measure_at_rate(
    model: ps.Model, gammas: ps.Recording, pile_up_fraction: float, pulse_count: int, seed: int = 0
) -> dict[str, float]:
    """Stream about `pulse_count` of `gammas` through `model` at random times from `seed`, and return statistics.

    The rate is such that a second pulse starts after the trigger in `pile_up_fraction` of the windows.
    """
    assert model.front_end
    rate = -np.log1p(-pile_up_fraction) / (model.conditioning.window.stop - model.front_end.pre_trigger)
    stream, rng, unrejected_count, total_count = ps.Stream(model), np.random.default_rng(seed), 0, 0
    model_without_rejection = model.model_copy(update={"rejection": None})
    trigger = ps.Stream(model).trigger
    assert isinstance(trigger, Trigger)
    for _ in range(chunk_count := int(pulse_count / rate) // 2**22 + 1):
        words, chunk_pulse_count = make_live_stream(gammas, rate, int(pulse_count / rate / chunk_count), rng)
        stream.push(words)
        # The same trigger and classifier without pile-up rejection, but with the minimum charge.
        results = model_without_rejection.reference(trigger.push(words, stream.thresholds).records)
        is_above_min_charge = results["charge"] >= (model.rejection.smallest_charge if model.rejection else 0)
        unrejected_count, total_count = (
            unrejected_count + int(np.sum((results["label"] == 1) & is_above_min_charge)),
            total_count + chunk_pulse_count,
        )
    counts = stream.counts
    true_hz = total_count / counts.samples * counts.sample_rate_hz
    return {
        "true_hz": true_hz,
        "live_fraction": counts.live / counts.samples,
        "false_neutrons_without_rejection": unrejected_count,
        "false_neutrons": counts.labels[1],
        "counted_fraction": sum(counts.labels[:2]) / total_count,
        "corrected_fraction": counts.rates_hz.sum() / true_hz,
    }


def select_accepted_gammas(model: ps.Model, pulses: ps.Recording) -> ps.Recording:
    """Return the gammas in `pulses` that `model` accepts in isolation. No rate estimate can include the others."""
    assert model.front_end
    gammas = pulses[pulses.labels == "gamma"]
    heights: Floats = np.median(gammas.records[:, :64], axis=1) - gammas.records.min(axis=1)
    return gammas[(heights > model.front_end.threshold + 3) & (model.reference(gammas)["reason"] == 0)]
