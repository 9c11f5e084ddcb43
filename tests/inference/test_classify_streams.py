"""`classify` on continuous recordings."""

import csv

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.models import (
    make_fir_model,
)
from tests.support.stream_inputs import (
    BASELINE_LEVEL,
    build_rectangular_pulses,
)
from tests.support.workloads import make_live_stream


def write_stream(path, codes):
    if path.suffix == ".npy":
        np.save(path, codes)
    elif path.suffix == ".npz":
        np.savez(path, samples=codes[:, None])
    elif path.suffix == ".txt":
        path.write_text("\n".join(map(str, codes.tolist())) + "\n")
    else:
        codes.astype("<u2").tofile(path)


@pytest.mark.parametrize(
    ("name", "sample_count", "option"),
    [
        ("a.npy", 50_000, ""),
        ("a.npy", 2_100_000, ""),
        ("a.npz", 50_000, "--stream"),
        ("a.dat", 1_100_000, "--stream"),
        ("a.txt", 50_000, "--stream"),
    ],
)
def test_classify_accepts_continuous_recording(trained_model, ej309_pulses, name, sample_count, option, cli, tmp_path):
    codes, _ = make_live_stream(ej309_pulses, 1e-3, sample_count, np.random.default_rng(0))
    write_stream(tmp_path / name, codes)
    trained_model.save("model.json")
    result = cli(f"classify model.json {name} -o events.csv {option}")
    assert result.status == 0, result.err
    assert "corrected for dead time" in result.out
    expected = ps.Stream(trained_model).push(codes)
    with (tmp_path / "events.csv").open() as table:
        rows = [(int(row["score"]), int(row["height"]), int(row["time_ps"]) // 4000) for row in csv.DictReader(table)]
    assert len(rows) > 20
    assert rows == expected[["score", "height", "time"]].tolist()
    assert ps.classify(trained_model, codes).tolist() == expected.tolist()
    (summary,) = ps.inspect(name, stream=bool(option))
    assert (summary.events, summary.samples, summary.minimum) == (1, sample_count, codes.min())


def test_each_row_is_a_separate_stream(stream_model):
    rows = np.array(
        [build_rectangular_pulses((200, 4, 50)), build_rectangular_pulses((300, 4, 50), (700, 4, 50)) + 500]
    )
    assert ps.classify(stream_model, rows, stream=True)["time"].tolist() == [200, 300, 700]
    assert (ps.trigger(rows, model=stream_model).times_ps // 4000).tolist() == [200, 1324, 1724]
    with pytest.raises(ps.PulsesmithError, match="--stream"):
        ps.classify(stream_model, rows)


def test_fir_classifies_continuous_recording():
    model = make_fir_model()
    codes = ps.random_records(model, 200).ravel()
    assert ps.classify(model, codes).tolist() == model.stream(codes).tolist() != []


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda model: ps.classify(model, np.full(9999, 5000)), "beyond the range of an unsigned 12-bit"),
        (lambda model: ps.classify(model, np.zeros((3, 64)), build_rectangular_pulses()), "classify them separately"),
    ],
)
def test_classify_rejects_invalid_input(stream_model, call, expected_message):
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        call(stream_model)


def test_classify_accepts_long_streams_in_any_layout(stream_model, tmp_path):
    times = [200, 999_990, 1_000_300]
    codes = build_rectangular_pulses(*((time, 4, 50) for time in times), sample_count=1_000_500).astype(np.int16)
    for name, array in {"row": codes[None], "rows": [codes, codes], "short": codes[:5000]}.items():
        np.save(tmp_path / f"{name}.npy", array)
    for source in codes[None], codes[:, None], tmp_path / "row.npy":
        assert ps.classify(stream_model, source)["time"].tolist() == times
    assert ps.classify(stream_model, codes[:5000, None], stream=True)["time"].tolist() == [200]
    assert ps.classify(stream_model, tmp_path / "rows.npy", stream=True)["time"].tolist() == times * 2
    assert ps.classify(stream_model, [tmp_path / "row.npy", tmp_path / "short.npy"])["time"].tolist() == [*times, 200]
    with pytest.raises(ps.PulsesmithError, match="add --stream"):
        ps.classify(stream_model, tmp_path / "rows.npy")
    with pytest.raises(ps.PulsesmithError, match="sample 1000500 of event 0 is NaN"):
        ps.classify(stream_model, np.append(codes, np.nan))


def test_oscilloscope_capture_may_exceed_record_length_limit(stream_model, tmp_path, monkeypatch):
    monkeypatch.setattr("pulsesmith.data.readers.base.MAX_RECORD_LENGTH", 1000)
    rows = np.column_stack([np.arange(1024) * 4e-9, build_rectangular_pulses((200, 4, 50))])
    np.savetxt(tmp_path / "scope.csv", rows, "%.7g", ",", header="Time (s),CH1", comments="")
    assert ps.classify(stream_model, tmp_path / "scope.csv", stream=True)["time"].tolist() == [200]


def test_streams_with_too_few_samples_give_no_events(stream_model, cli):
    for shape in (0,), (0, 500), (20,):
        assert ps.classify(stream_model, np.zeros(shape, int), stream=True)["time"].tolist() == []
    stream_model.save("model.json")
    np.save("tiny.npy", np.full(20, BASELINE_LEVEL))
    assert "Wrote 0 events" in cli("classify model.json tiny.npy --stream -o events.csv").out
