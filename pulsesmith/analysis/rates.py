"""Net event rates: corrected for live time and pile-up, and net of gamma leakage and of a background run."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pulsesmith.analysis.estimates import Estimate, propagate_intervals
from pulsesmith.analysis.leakage import LeakageModel

# The probability of a pile-up rejection depends somewhat on the class, so this fraction of the correction is uncertain.
_PILE_UP_CORRECTION_ERROR = 0.15


@dataclass(frozen=True)
class Exposure:
    """The counts of a run, or of a part of it."""

    class_counts: Sequence[int]
    event_count: int
    """All events, including the rejected ones."""
    piled_up_count: int
    live_time_s: float

    @property
    def piled_up_fraction(self) -> float:
        """The fraction of the events that were rejected as piled up."""
        return self.piled_up_count / max(self.event_count, 1)

    @property
    def hz_per_count(self) -> Estimate:
        """The rate that one accepted event represents: the inverse live time, corrected for the piled-up events."""
        # The correction only redistributes counted events, so it adds no Poisson error to that of the class counts.
        value = self.piled_up_count / max(self.event_count - self.piled_up_count, 1)
        error = _PILE_UP_CORRECTION_ERROR * value
        return Estimate(*((1 + correction) / self.live_time_s for correction in (value, value - error, value + error)))

    def estimate_pile_up_leakage(self, leakage: LeakageModel) -> Estimate:
        """Return the fraction of gammas that `leakage` expects to pass through undetected pile-up at this rate."""
        return leakage.estimate_pile_up_leakage(self.event_count / self.live_time_s, self.piled_up_fraction)


def estimate_net_rate(
    label: int,
    exposure: Exposure,
    background: Exposure | None,
    gamma_label: int | None,
    leakage_models: Mapping[int, LeakageModel],
    max_confusion: Mapping[int, float],
) -> Estimate:
    """Return the net rate of one class in Hz. It can be negative, and is not divided by an efficiency.

    Args:
        label: The class.
        exposure: The run.
        background: A run to subtract, or None.
        gamma_label: The class that leaks into the others, or None.
        leakage_models: The leakage into each other class. It is subtracted from that class, and added to the gammas.
        max_confusion: For other classes, the maximum events with `label` for each of their own. It widens the interval.
    """
    leakages = [model for target, model in leakage_models.items() if label in (target, gamma_label)]
    sign = 1 if label == gamma_label else -1
    runs = [exposure] if background is None else [exposure, background]
    # The same leakage applies to both runs, so it cancels as far as their gamma rates are equal.
    arguments = [_sum_estimates([model.isolated for model in leakages])]
    for run in runs:
        arguments += [
            Estimate.from_count(run.class_counts[label]),
            run.hz_per_count,
            _sum_estimates([run.estimate_pile_up_leakage(model) for model in leakages]),
        ]

    def compute_rate(isolated_leakage: float, *run_values: float) -> float:
        rates = []
        for index, run in enumerate(runs):
            count, hz_per_count, pile_up_leakage = run_values[3 * index : 3 * index + 3]
            leakage = min(isolated_leakage + pile_up_leakage, 0.9)
            gamma_count = count if label == gamma_label else run.class_counts[gamma_label or 0]
            rates.append((count + sign * gamma_count * leakage / (1 - leakage)) * hz_per_count)
        return rates[0] - sum(rates[1:])

    confused_count = sum(ratio * exposure.class_counts[other_label] for other_label, ratio in max_confusion.items())
    confused_rate = Estimate(0, 0, confused_count * exposure.hz_per_count.value)
    return propagate_intervals(operator.sub, [propagate_intervals(compute_rate, arguments), confused_rate])


def _sum_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the sum of fully correlated `estimates`."""
    return Estimate(*(sum(estimate[index] for estimate in estimates) for index in range(3)))
