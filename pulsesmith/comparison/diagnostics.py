"""The warnings and notes that accompany the tables of a comparison."""

from collections.abc import Iterator

import numpy as np

from pulsesmith.comparison.conditions import compute_bandwidth_hz
from pulsesmith.comparison.methods import MethodRunner
from pulsesmith.comparison.results import ResultTable
from pulsesmith.evaluation.metrics import compute_auc
from pulsesmith.model import Indices

_PAPER_GAMMA_COUNT, _PAPER_NEUTRON_COUNT = 10_913, 27_696
_MAX_HEIGHT_AUC = 0.6
_MIN_ENERGY_SAMPLING_AUC = 0.05
_MIN_TEST_EVENTS = 200


def iter_warnings(nominal_runner: MethodRunner, test_count: int, energy_sampling_indices: Indices) -> Iterator[str]:
    """Yield warnings about properties of the data that can make the ranking of the methods misleading.

    Args:
        nominal_runner: The runner on the unmodified records.
        test_count: The number of test events.
        energy_sampling_indices: The events of the adversarial sampling by energy, as indices of the records.
    """
    options, heights, is_signal = nominal_runner.options, nominal_runner.traces.heights, nominal_runner.is_signal
    signal_name = nominal_runner.classes[nominal_runner.signal_label]
    background_name = nominal_runner.classes[1 - nominal_runner.signal_label]
    if options.mixed:
        yield (
            f"The {signal_name} run is mixed, so its {background_name} events count as errors when they are correctly "
            f"classified as {background_name}. Compare the methods by their efficiency at 1% leakage. The Energy row "
            "shows the result without pulse shape."
        )
    height_auc = compute_auc(heights, is_signal)
    height_auc = max(height_auc, 1 - height_auc)
    if height_auc > _MAX_HEIGHT_AUC and len(is_signal) * (height_auc - 0.5) ** 2 > 1:
        yield (
            f"Pulse height alone gives an AUC of {height_auc:.3f}. A method can score well on these events by using "
            "the amplitude, even after normalisation, and then fail where the classes overlap in energy."
        )
    if compute_auc(heights[energy_sampling_indices], is_signal[energy_sampling_indices]) < _MIN_ENERGY_SAMPLING_AUC:
        yield (
            f"The lowest {signal_name} pulses are lower than the highest {background_name} pulses, so the sampling by "
            "energy favours any method that classifies low pulses as signal. Use the sampling by crossing instead."
        )
    if test_count < _MIN_TEST_EVENTS and not options.fold_count:
        yield (
            f"The split has {test_count} test events; a reliable ranking needs at least {_MIN_TEST_EVENTS}. "
            "Add --folds 5 to test every event."
        )
    class_counts = sorted(np.bincount(nominal_runner.labels).tolist())
    if options.has_paper_tables and class_counts != [_PAPER_GAMMA_COUNT, _PAPER_NEUTRON_COUNT]:
        yield (
            f"The classes have {class_counts[0]:,} and {class_counts[1]:,} events, but Ai et al. used "
            f"{_PAPER_GAMMA_COUNT:,} gammas and {_PAPER_NEUTRON_COUNT:,} neutrons, so the results do not reproduce "
            "their tables."
        )


def iter_noise_notes(nominal_runner: MethodRunner, tables: list[ResultTable]) -> Iterator[str]:
    """Yield the scale of each kind of noise that `tables` added to the records of `nominal_runner`."""
    noise_kinds = {row.condition.noise for table in tables for row in table.rows}
    if noise_kinds & {"white", "band-limited"}:
        max_height = nominal_runner.traces.heights.max()
        note = f"Noise levels are in dB below the highest pulse, which is {max_height:,.0f} ADC codes."
        if "band-limited" in noise_kinds:
            note += f" Band-limited noise has a bandwidth of {compute_bandwidth_hz(nominal_runner) / 1e6:.3g} MHz."
        yield note
    if "dark-count" in noise_kinds:
        height = nominal_runner.options.dark_count_height
        yield f"A dark count has the shape of the mean pulse and a height of {height:g} ADC codes."
