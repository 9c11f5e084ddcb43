from pulsesmith.comparison.adversarial import sample_by_crossing, sample_by_energy

VALUES = [5, 1, 9, 7, 3, 8]


def test_energy_sampling_selects_lowest_signal_and_highest_background():
    is_signal = [True, False, True, False, False, True]
    assert sample_by_energy(VALUES, is_signal, 2).tolist() == [0, 3, 4, 5]


def test_crossing_sampling_selects_scores_nearest_to_cut():
    assert sample_by_crossing(VALUES, 7.4, 3).tolist() == [2, 3, 5]
