"""The generated C produces the events, counts and rates of the reference stream."""

import subprocess

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.inference import backend
from pulsesmith.testing.streams import generate_stress_stream
from tests.support.models import (
    FIR_SHAPES,
    add_restorer,
    make_fir_model,
)
from tests.support.requirements import require_tools
from tests.support.stream_inputs import (
    STREAM_MODELS,
)

# For unsigned codes of up to 12 bits, and for all others.
MAX_IDLE_INSTRUCTIONS = {"cortex-m4": (3.0, 4.5), "cortex-m0": (5.5, 9)}


@pytest.mark.parametrize("shape", STREAM_MODELS)
def test_c_stream_matches_reference(shape, target, tmp_path):
    result = ps.verify(ps.generate(STREAM_MODELS[shape](), target, tmp_path), random=0)
    assert result, result.first_mismatch
    assert result.also_compared["events of streams"] > 40
    if target in MAX_IDLE_INSTRUCTIONS:
        adc = STREAM_MODELS[shape]().input.adc
        assert 2 < result.cost.idle_instructions <= MAX_IDLE_INSTRUCTIONS[target][adc.signed or adc.bits > 12]
        assert 1000 < result.cost.stream_flash_bytes - result.cost.flash_bytes < 2600
        assert result.cost.stream_ram_bytes > result.cost.ram_bytes + 2 * 128 * 4


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("#define SMOOTHING_BITS 4", "#define SMOOTHING_BITS 3"),
        ("stream->counts.missed++;", ""),
        ("stream->thresholds.dead_time);", "0);"),
        ("- thresholds->cut;", ";"),
    ],
)
def test_verify_detects_modified_front_end(stream_model, old_text, new_text, tmp_path):
    source = ps.generate(stream_model, "c", tmp_path) / "psd.c"
    assert old_text in source.read_text()
    source.write_text(source.read_text().replace(old_text, new_text))
    assert "of streams" in ps.verify(tmp_path, random=0).first_mismatch


@pytest.mark.parametrize("shape", ["left-justified", "short"])
def test_compiled_stream_matches_reference(shape, tmp_path, monkeypatch):
    model = STREAM_MODELS[shape]()
    words, streams = (
        generate_stress_stream(model, 200),
        [ps.Stream(model), ps.compile(ps.generate(model, "c", tmp_path)).stream()],
    )
    for block, threshold in zip(np.array_split(words, 3), (9, 40, 17), strict=True):
        for stream in streams:
            stream.set(threshold=threshold, cut=-threshold)
        assert streams[1].push(block.astype(float)).tolist() == streams[0].push(block).tolist() != []
    assert streams[1].counts == streams[0].counts

    codes = model.front_end.coding.decode_words(words, model.input.adc)
    monkeypatch.setattr(backend, "COMPILE_FROM_BYTES", 0)
    assert not isinstance(backend.select_stream_factory(model, 0)(), ps.Stream)
    assert ps.classify(model, codes).tolist() == ps.Stream(model).push(words).tolist()


def test_c_rates_match_python_rates(stream_model, tmp_path):
    require_tools("cc")
    rows = [(10**6, 5, 0, 2, 1), (2**40, 4 * 10**9, 10**8, 10**7, 9 * 10**6), (3, 1, 1, 0, 0), (9, 0, 0, 4, 4)]
    lines = [
        f"{{psd_counts_t c = {{0, {live_count}, {{{first_count}u, {second_count}, {rejected_count}}}, "
        f"{pile_up_count}, 0, 0}};"
        'printf("%llu\\n", (unsigned long long)psd_rate_millihertz(&c, 0));}'
        for live_count, first_count, second_count, rejected_count, pile_up_count in rows
    ]
    ps.generate(stream_model, "c", tmp_path)
    (tmp_path / "main.c").write_text(f'#include <stdio.h>\n#include "psd.h"\nint main(void) {{{"".join(lines)}}}')
    subprocess.run(["cc", "-fsanitize=undefined", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    output_rates = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout.split()
    counts = [ps.model.Counts(250e6, 0, row[0], 0, row[4], row[1:4], ((), ())) for row in rows]
    assert counts[0].rates_hz[0] == pytest.approx(5 * 7 / 6 * 250)
    assert [int(text) / 1000 for text in output_rates] == pytest.approx(
        [stream_counts.rates_hz[0] for stream_counts in counts], rel=2e-4
    )


# Their lookaheads are 55, 1, 15 and 64 samples, so the selection lags by all kinds of fractions of a block.
C_SHAPES = {
    **{shape: FIR_SHAPES[shape] for shape in ("plain", "two-classes", "wide")},
    "two blocks": {"taps": 97, "peak_tap_index": 32, "bits": 10, "dead_time": 2**21},
}


@pytest.mark.parametrize(
    ("shape", "target"), [*((shape, "c") for shape in C_SHAPES), ("wide", "cortex-m0")], indirect=["target"]
)
def test_c_fir_stream_matches_reference(shape, target, tmp_path):
    model = add_restorer(make_fir_model(**C_SHAPES[shape]))
    result = ps.verify(ps.generate(model, target, tmp_path), random=40)
    assert result.bit_exact, result.first_mismatch
    assert result.also_compared["events of streams"] > 0


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("#define SETTLING_TIME 13u", "#define SETTLING_TIME 14u"),
        ("? 0 : HEADROOM", "? 0 : INT32_MAX"),
        ("(int32_t)max_sample >=", "(int32_t)max_sample >"),
        ("time + stream->thresholds.dead_time", "time + 1 + stream->thresholds.dead_time"),
    ],
)
def test_verify_detects_modified_fir_stream(old_text, new_text, tmp_path):
    source = (
        ps.generate(add_restorer(make_fir_model(**FIR_SHAPES["tuned"] | {"discharge_slope": 0})), "c", tmp_path)
        / "psd.c"
    )
    assert old_text in source.read_text()
    source.write_text(source.read_text().replace(old_text, new_text))
    assert "of streams" in ps.verify(tmp_path, random=0).first_mismatch


def test_compiled_fir_stream_handles_minimum_pulse_spacing(tmp_path, monkeypatch):
    model = add_restorer(make_fir_model(taps=4, peak_tap_index=1), timeout=1000)
    codes = np.append(np.zeros(64), np.tile([1000, 0], 3000)).astype(np.int16)
    reference_stream, compiled_stream = ps.Stream(model), ps.compile(ps.generate(model, "c", tmp_path)).stream()
    for block, threshold in zip(np.array_split(codes, 3), (9, 999, 1000), strict=True):
        for stream in (reference_stream, compiled_stream):
            stream.set(threshold=threshold)
        assert compiled_stream.push(block).tolist() == reference_stream.push(block).tolist()
    assert compiled_stream.counts == reference_stream.counts
    assert sum(reference_stream.counts.labels) > 1900

    monkeypatch.setattr(backend, "COMPILE_FROM_BYTES", 0)
    assert isinstance(backend.select_stream_factory(model, codes.nbytes)(), type(compiled_stream))
    assert ps.classify(model, codes).tolist() == model.stream(codes).tolist()


def test_compiled_fir_without_restorer_rejects_stream(tmp_path):
    with pytest.raises(ps.PulsesmithError, match=r"no baseline restorer.*train it again"):
        ps.compile(ps.generate(make_fir_model(taps=4, peak_tap_index=1), "c", tmp_path)).stream()
