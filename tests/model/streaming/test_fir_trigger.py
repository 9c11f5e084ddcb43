"""The FIR on a stream: its baseline restorer and its counts."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Coding
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.fir_oracle import decode_events, run_scalar_fir
from tests.support.models import (
    FIR_SHAPES,
    add_restorer,
    make_fir_model,
)

STREAM_LENGTH = 500_000
TIME = np.arange(STREAM_LENGTH)
BASELINE_ERRORS = {
    "offset up": 60,
    "offset down": -60,
    "far down": -2000,
    "ramp": 800 * TIME // STREAM_LENGTH - 400,
    "hum": np.rint(100 * np.sin(TIME / 8000)),
    "step within the threshold": 60 * (TIME > 200_000),
    "step up": 400 * (TIME > 200_000),
    "step down": -400 * (TIME > 200_000),
}


def compute_baselines(model, codes):
    """Return the raw code of each sample's baseline, by the rules of docs/model.md, in Python's integers."""
    fir, sign = model.decision, model.conditioning.sign
    restorer, rail = fir.restorer, model.input.adc.range[sign < 0]
    samples = [sign * (int(code) - rail) for code in codes]
    averages, levels, is_high, high_block_count = [], samples[:64], [False] * 64, 0
    for start in range(0, len(samples), 32):
        block = samples[start : start + 32]
        for sample in block if start >= 64 else ():
            levels.append(averages[-2] // 2 ** (5 + restorer.smoothing))
            is_high.append(sample - levels[-1] > (min(fir.release, fir.threshold) if is_high[-1] else fir.threshold))
        high_block_count += any(is_high[start : start + 32])
        if not start or high_block_count == restorer.timeout:
            average, high_block_count = sum(block) * 2**restorer.smoothing, 0
        elif start >= max(64, restorer.settling) and not any(is_high[start - restorer.settling : start + 32]):
            average, high_block_count = average + sum(block) - average // 2**restorer.smoothing, 0
        averages.append(average)
    return [rail + sign * level for level in levels]


@pytest.mark.parametrize("shape", FIR_SHAPES)
def test_fir_stream_matches_scalar_implementation(shape):
    model = add_restorer(make_fir_model(**FIR_SHAPES[shape]), smoothing=2)
    codes = Coding().decode_words(generate_stress_stream(model, 60), model.input.adc)
    expected = run_scalar_fir(model, codes, compute_baselines(model, codes))
    assert decode_events(model, model.stream(codes)) == expected
    assert len(expected) > 10


@pytest.mark.parametrize("has_restorer", [False, True])
@pytest.mark.parametrize("block_length", [1, 37, 1000])
def test_fir_events_and_counts_are_independent_of_block_length(block_length, has_restorer):
    model = make_fir_model(**FIR_SHAPES["tuned"])
    words = generate_stress_stream(add_restorer(model), 30)
    model = add_restorer(model) if has_restorer else model
    single_block_stream, multi_block_stream = ps.Stream(model), ps.Stream(model)
    events = [
        multi_block_stream.push(words[start : start + block_length]) for start in range(0, len(words), block_length)
    ]
    assert np.concatenate(events).tolist() == single_block_stream.push(words).tolist() != []
    assert multi_block_stream.counts == single_block_stream.counts


def test_live_time_excludes_pulses_and_dead_times():
    model = add_restorer(make_fir_model(taps=8, peak_tap_index=2, dead_time=50))
    codes, stream = np.full(1024, -500), ps.Stream(model)
    codes[100:110] += 1000
    codes[300:305] = model.decision.saturation
    codes[350:360] += 1000
    assert stream.push(codes)[["time", "height"]].tolist() == [(100, 1000), (300, model.decision.saturation + 500)]
    # The samples that follow the first pulse's 10, and those from 301 to the vetoed pulse's end at 360.
    assert stream.counts.live == 1024 - 64 - model.decision.lookahead - 10 - 60
    assert (stream.counts.samples, stream.counts.missed, stream.trigger.baseline) == (1024, 1, -500)


@pytest.fixture(scope="module", params=[(11, 1500), (12, 8000)], ids=str)
def tank_case(request):
    """A default FIR, a stream, and the counts of its classes."""
    seed, event_count = request.param
    model = ps.train(ps.simulate("water-cherenkov", event_count, seed=seed), model="fir")
    codes = ps.simulate("water-cherenkov", 600, samples=STREAM_LENGTH, seed=seed + 10).records[0].astype(int)
    return model, codes, count_classes(model, codes)


def count_classes(model, codes):
    events = ps.classify(model, np.clip(codes, *model.input.adc.range).astype(np.int16))
    return np.bincount(events["label"], minlength=4)[:3]


@pytest.mark.parametrize("error", BASELINE_ERRORS)
def test_baseline_errors_change_counts_by_at_most_3_percent(error, tank_case):
    model, codes, expected = tank_case
    assert expected.min() > 150
    assert count_classes(model, codes + BASELINE_ERRORS[error]) == pytest.approx(expected, rel=0.03)


def test_set_rejects_threshold_unknown_to_fir():
    with pytest.raises(ps.PulsesmithError, match="the FIR has no threshold 'hold_off', only threshold, release"):
        ps.Stream(add_restorer(make_fir_model())).set(hold_off=3)
