"""`analyze` on records, streams and event tables."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.analysis.run_summary import RunSummary
from pulsesmith.inference.event_table import Origin
from tests.support.paths import FIXTURES


def test_a_stream_gives_the_counts_live_time_and_rates_of_the_firmware(pool, stream):
    analysis, reference = ps.analyze(pool.model, stream), ps.Stream(pool.model)
    reference.push(stream.records[0])
    counts = reference.counts
    assert [*analysis.counts.values(), sum(analysis.rejected.values())] == list(counts.labels)
    assert analysis.live_time_s == counts.live / 250e6
    assert sum(rate.value_hz for rate in analysis.rates.values()) == pytest.approx(counts.rates_hz.sum())
    assert not analysis.warnings


def test_every_histogram_contains_all_accepted_events(analysis):
    for name, count in analysis.counts.items():
        assert sum(analysis.spectra.counts[name]) == count
        assert sum(analysis.time_series.counts[name]) == count
    psd = analysis.psd
    assert np.sum(psd.counts) == sum(analysis.counts.values())
    assert np.array(psd.counts)[:, np.array(psd.score_edges[:-1]) >= 0].sum() == analysis.counts["neutron"]


def test_spectra_are_in_kevee(analysis, pool, stream):
    events, spectra = ps.classify(pool.model, stream), analysis.spectra
    edges = spectra.first_edge + spectra.bin_width * np.arange(len(spectra.counts["gamma"]) + 1)
    expected_counts = np.histogram(4 + 0.5 * events["charge"][events["label"] == 0], edges)[0]
    assert spectra.unit == "keVee"
    assert list(spectra.counts["gamma"]) == expected_counts.tolist()


def test_time_series_shows_rate_step(pool):
    rng = np.random.default_rng(0)
    (gamma_stream, _), (mixed_stream, true_hz) = (pool.simulate_stream(ratio, 0.2, 3000, rng) for ratio in (0, 1))
    rates = ps.analyze(pool.model, gamma_stream, mixed_stream).time_series.rates["neutron"]
    bins_per_third = len(rates) // 3
    assert np.mean([rate.value_hz for rate in rates[:bins_per_third]]) < true_hz / 50
    assert np.mean([rate.value_hz for rate in rates[-bins_per_third:]]) == pytest.approx(true_hz, rel=0.1)


def test_records_give_only_counts_without_a_live_time(cli, pool):
    pool.model.save("model.json")
    np.save("run.npy", pool.neutrons[:500])
    assert "--live-time" in cli("analyze model.json run.npy -o run.html").out
    assert json.loads(cli("analyze model.json run.npy --json").out)["rates"] is None
    result = json.loads(cli("analyze model.json run.npy --json --live-time 4").out)
    assert result["live_time_s"] == 4
    assert result["rates"]["neutron"]["value_hz"] == pytest.approx(result["counts"]["neutron"] / 4, rel=0.01)


def test_equal_background_rate_gives_zero_net_rate(pool):
    run, background = (
        np.concatenate([pool.gammas[rows], pool.neutrons[rows]]) for rows in (slice(500), slice(500, 1500))
    )
    assert ps.analyze(pool.model, run, live_time=1).rates["neutron"].is_significant
    rate = ps.analyze(pool.model, run, live_time=1, background=background, background_live_time=2).rates["neutron"]
    assert rate.is_significant is False
    assert rate.interval_hz[0] < 0 < rate.interval_hz[1] < 100


def test_shifted_gamma_band_is_flagged_and_no_signal_is_reported(pool):
    gammas = pool.gammas[:8000].astype(float)
    pulses = gammas - gammas[:, :88].mean(axis=1, keepdims=True)
    afterglow_records = np.rint(gammas + 0.05 * np.roll(pulses, 12, axis=1)).clip(0)
    assert not ps.analyze(pool.model, gammas, live_time=1).gamma_band.has_shifted
    analysis = ps.analyze(pool.model, afterglow_records, live_time=1)
    assert analysis.gamma_band.has_shifted
    assert "towards the cut" in analysis.warnings[0]
    assert not analysis.rates["neutron"].is_significant
    analysis = ps.analyze(pool.model, gammas, live_time=1, background=afterglow_records, background_live_time=1)
    assert "gamma band of the background run" in analysis.warnings[0]


@pytest.mark.parametrize("gamma_count", [0, 400, 4000, 8000])
def test_neutrons_below_the_cut_are_not_taken_for_a_shifted_band(pool, gamma_count):
    analysis = ps.analyze(pool.model, np.vstack([pool.neutrons[:8000], pool.gammas[:gamma_count]]), live_time=1)
    assert not analysis.warnings
    assert analysis.rates["neutron"].is_significant


def test_time_series_includes_the_end_of_a_stream_without_events(pool):
    stream, true_hz = pool.simulate_stream(1, 0.2, 3000, np.random.default_rng(0))
    rates = ps.analyze(pool.model, np.append(stream.records, np.full(4_000_000, 3840))).time_series.rates["neutron"]
    assert np.mean([rate.value_hz for rate in rates[: len(rates) // 4]]) == pytest.approx(true_hz, rel=0.1)
    assert rates[-1].value_hz == 0


def test_short_rows_give_the_rate_of_the_whole_stream(pool, stream):
    rows = stream.records[0, : stream.records.size // 1024 * 1024].reshape(-1, 1024)
    expected, actual = (ps.analyze(pool.model, run, stream=True).rates["gamma"] for run in (stream, rows))
    assert actual.value_hz == pytest.approx(expected.value_hz, rel=0.025)


def test_unsorted_times_keep_their_span_and_restarted_files_follow_each_other(pool, tmp_path):
    times_ps = np.roll(np.arange(1001), 1)[np.r_[1:1001:2, 2:1001:2, 0]] * 10**10
    recordings = [ps.Recording(pool.gammas[:1001], times_ps=times_ps, source=name) for name in "ab"]
    assert ps.analyze(pool.model, recordings[0]).real_time_s == pytest.approx(10)
    ps.classify(pool.model, *recordings, output=tmp_path / "events.csv")
    assert ps.analyze(pool.model, tmp_path).real_time_s == pytest.approx(20)


def test_results_of_classify_give_the_counts_of_their_pulses(pool, stream):
    assert ps.analyze(pool.model, ps.classify(pool.model, stream)).counts == ps.analyze(pool.model, stream).counts


def test_a_model_of_release_0_2_0_gives_rates_with_a_warning():
    model = ps.load(FIXTURES / "format1-front-end.json")
    analysis = ps.analyze(model, ps.simulate("ej309", 400), live_time=1)
    assert analysis.rates["neutron"].is_significant
    assert "no gamma response" in analysis.warnings[0]


def test_a_model_without_gammas_gets_no_leakage_correction():
    pulses = ps.simulate("water-cherenkov", 600)
    model = ps.train(pulses, model="fir")
    analysis = ps.analyze(model, pulses, live_time=1.2)
    assert analysis.leakage == {}
    assert {name: rate.value_hz * 1.2 for name, rate in analysis.rates.items()} == pytest.approx(analysis.counts)
    assert "<img" in analysis.to_html()
    electrons = ps.simulate("water-cherenkov", 30_000, seed=1)
    analysis = ps.analyze(model, electrons[electrons.labels == "electron"], live_time=1)
    assert analysis.counts["muon"] > 20
    assert not analysis.rates["muon"].is_significant


def test_a_stream_without_pulses_gives_upper_limits(pool, tmp_path):
    analysis = ps.analyze(pool.model, np.full(250_000, 3840), output=tmp_path / "empty.html")
    assert analysis.rates["neutron"].interval_hz == pytest.approx((0, 3689), rel=0.01)


def test_memory_does_not_grow_with_the_event_count(pool):
    summary, results = RunSummary(pool.model), pool.model.reference(pool.gammas)
    times_ps = np.arange(len(results)) * 10**9
    tracemalloc.start()
    for _ in range(50):
        summary.add_events(results, Origin("", None, times_ps, None), False)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert summary.event_count == 1_000_000
    assert retained_bytes < 200_000


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("run.npy --live-time 0", "--live-time is 0"),
        ("run.npy --live-time nan", "--live-time is nan"),
        ("run.npy --live-time 1 --background run.npy", "give --background-live-time"),
        ("run.npy --background run.npy --background-live-time 1", "give --live-time"),
        ("run.npy --background-live-time 1", "needs --background"),
        ("stream.npz --live-time 1", "does not apply to a continuous recording"),
        ("run.npy -o out.n42", "need a live time"),
        ("run.npy -o out.xlsx", "'.xlsx'"),
        ("run.npy -o model.json --force", "also an input"),
        ("missing.npy", "missing.npy"),
    ],
)
def test_invalid_input_gives_one_line_error_and_no_output(cli, pool, stream, arguments, expected_message):
    pool.model.save("model.json")
    np.save("run.npy", pool.gammas[:50])
    ps.Recording(stream.records[:, :20_000], continuous=True).save("stream.npz")
    result = cli(f"analyze model.json {arguments}")
    assert result.status == 1
    assert expected_message in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["model.json", "run.npy", "stream.npz"]


def test_results_convert_to_a_table_with_names_and_energy(pool):
    model = ps.Model(**dict(pool.model) | {"calibration": {"kevee_per_charge": 0.5, "offset_kevee": 4}})
    results = model.reference(np.vstack([pool.gammas[:50], pool.neutrons[:50], np.full(150, 3840)]))
    frame = ps.to_table(model, results).to_pandas()
    assert frame["label"].tolist() == [model.label_names[label] for label in results["label"]]
    assert frame["reason"].iloc[-1] == "too-small"
    assert frame["energy_kevee"].tolist() == (4 + 0.5 * results["charge"]).tolist()
