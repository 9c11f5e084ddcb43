import numpy as np
import pytest

from pulsesmith.evaluation.methods.charge_comparison import ChargeComparison, find_best_ratio


@pytest.mark.parametrize("sign", [1, -1])
def test_best_ratio_of_mixed_run_is_optimal_for_either_sign(sign):
    rng = np.random.default_rng(3)
    is_mixed_run = np.arange(8000) % 2 == 1
    values = rng.normal(10, 1, (8000, 40))
    values[:, :4] = rng.normal(0, 30, (8000, 4))
    values[:, 30:] = rng.normal(0, 30, (8000, 10))
    values[:, 4] += 20
    values[is_mixed_run & (rng.random(8000) < 0.5), 13:30] += sign * 0.8
    start, split, stop = find_best_ratio(values, is_mixed_run)
    assert (start, stop) == (4, 30)
    assert abs(split - 13) <= 1


def test_groups_prevent_search_from_using_energy():
    rng = np.random.default_rng(4)
    is_signal = np.arange(6000) % 2 == 1
    is_high_energy = rng.random(6000) < np.where(is_signal, 0.95, 0.05)
    values = rng.normal([30, 10, 10], [0.1, 0.3, 0.1], (6000, 3))
    values[:, 0] += 20 * is_high_energy
    values[:, 2] += 0.15 * is_signal
    values[:, 0] += rng.normal(0, 3, 6000)
    assert find_best_ratio(values, is_signal)[0] == 0
    assert find_best_ratio(values, is_signal, groups=is_high_energy) == (1, 2, 3)


def test_tuned_gates_outperform_fixed_gates_on_real_pulses(data):
    runs = [np.load(data / "ej309" / name) for name in ("Na22.npy", "AmBe.npy")]
    records, is_signal = np.concatenate(runs), np.repeat([False, True], [len(run) for run in runs])
    pulses = records[:, :64].mean(axis=1, keepdims=True) - records
    tuned_method = ChargeComparison.tune(pulses[::2], is_signal[::2])
    low_charge_indices = np.flatnonzero(np.abs(pulses[:, 90:140].sum(axis=1) - 200) < 100)
    test_indices = low_charge_indices[low_charge_indices % 2 == 1]

    def measure_acceptance(method):
        scores = method(pulses[test_indices])
        return np.mean(scores[is_signal[test_indices]] > np.quantile(scores[~is_signal[test_indices]], 0.99))

    fixed_methods = [ChargeComparison(-5, split, 40, 1) for split in range(2, 12)]
    assert tuned_method.sign == 1
    assert measure_acceptance(tuned_method) > max(map(measure_acceptance, fixed_methods))
    assert ChargeComparison.tune(pulses[::2], ~is_signal[::2]).sign == -1
    assert np.isfinite(tuned_method(np.zeros((1, 150)))).all()
