"""The expected fraction of gammas that get another label, from the measurements of training."""

from dataclasses import dataclass

from pulsesmith.analysis.estimates import Estimate
from pulsesmith.evaluation.metrics import compute_binomial_interval
from pulsesmith.model import Model
from pulsesmith.model.class_roles import find_named_gamma_class, has_radiation_names

# Without a gamma run, the leakage is extrapolated from a band fit. Real runs have leaked up to 6 times the target.
_SELF_LABELLED_LEAKAGE_FACTOR = 7
# The pile-up time depends on the spectrum, which differs between the training run and the analyzed run.
_PILE_UP_TIME_FACTOR = 2
# For a model without a measured pile-up time: the maximum leaked pile-up events for each rejected one.
_MAX_LEAKED_PER_REJECTED_PILE_UP = 0.1


@dataclass(frozen=True)
class LeakageModel:
    """The leakage of the gammas into one other class."""

    isolated: Estimate
    """The leaked fraction of isolated gammas."""
    pile_up_time_s: Estimate | None
    """The additional leaked fraction for each pulse per second. None if training did not measure it."""

    def estimate_pile_up_leakage(self, pulse_rate_hz: float, piled_up_fraction: float) -> Estimate:
        """Return the leakage from undetected pile-up, given `pulse_rate_hz` and the rejected `piled_up_fraction`."""
        if self.pile_up_time_s is None:
            return Estimate(0, 0, _MAX_LEAKED_PER_REJECTED_PILE_UP * piled_up_fraction)
        return Estimate(*(min(time_s * pulse_rate_hz, 0.25) for time_s in self.pile_up_time_s))


def find_gamma_label(model: Model) -> int | None:
    """Return the label of the gammas of `model`, or None if no class is known to be gammas."""
    training = model.training
    if training and training.gamma in model.classes:
        return model.classes.index(training.gamma or "")
    if has_radiation_names(model.classes):
        return find_named_gamma_class(model.classes, training.mixed if training else None)
    return None


def build_leakage_models(model: Model) -> dict[int, LeakageModel]:
    """Return the leakage into each label other than the gammas'. It is empty if training measured none for `model`."""
    training, gamma_label = model.training, find_gamma_label(model)
    if training is None or gamma_label is None:
        return {}
    predicted_counts = training.held_out.confusion[gamma_label][: len(model.classes)]
    gamma_count, target = sum(predicted_counts), training.gamma_leakage or 0
    response = training.gamma_response
    leakage_models = {}
    for label, leaked_count in enumerate(predicted_counts):
        if label == gamma_label or not gamma_count:
            continue
        if training.self_labelled:
            isolated = Estimate(target, 0, min(_SELF_LABELLED_LEAKAGE_FACTOR * target, 0.5))
        else:
            low, high = compute_binomial_interval(leaked_count, gamma_count)
            # Another gamma spectrum can leak less than the training run, or as much as the cut's target.
            isolated = Estimate(leaked_count / gamma_count, low / 2, max(high, target))
        pile_up_time_s = None
        if response and response.pile_up_samples:
            time_s = response.pile_up_samples[label] / model.input.sample_rate_hz
            pile_up_time_s = Estimate(time_s, time_s / _PILE_UP_TIME_FACTOR**2, time_s * _PILE_UP_TIME_FACTOR)
        leakage_models[label] = LeakageModel(isolated, pile_up_time_s)
    return leakage_models


def compute_max_confusion(model: Model, label: int) -> dict[int, float]:
    """Return the upper limit of the events that get `label` for each event of another non-gamma class of `model`."""
    gamma_label = find_gamma_label(model)
    if model.training is None or label == gamma_label:
        return {}
    limits = {}
    for other_label, counts in enumerate(model.training.held_out.confusion):
        if other_label not in (label, gamma_label):
            fraction = min(compute_binomial_interval(counts[label], counts[label] + counts[other_label])[1], 0.5)
            limits[other_label] = fraction / (1 - fraction)
    return limits
