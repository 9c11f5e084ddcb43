"""Loading and validation of the events that `compare` is given."""

from typing import NamedTuple

from pulsesmith.data.dataset import (
    Data,
    Dataset,
    NamedRuns,
    build_dataset,
    describe_sampling,
    require_triggered,
    sample_sources,
)
from pulsesmith.errors import PulsesmithError
from pulsesmith.evaluation.report.validity_warnings import describe_data_origin

_MIN_CLASS_EVENTS, _MIN_RECORD_LENGTH = 10, 8


class ComparisonData(NamedTuple):
    """The events of a comparison, and what the report must say about their origin."""

    dataset: Dataset
    warnings: list[str]
    """Warnings about simulated pulses, and about labels that come from cuts."""
    notes: list[str]
    """The number of events that were sampled from each large source."""


def load_comparison_data(
    data: Data | NamedRuns, sample_rate: float | str | None, adc_bits: int | None, max_events: int | None, seed: int
) -> ComparisonData:
    """Load a random sample of labelled events.

    Args:
        data: The recordings or their files.
        sample_rate: The sample rate, if the data does not store it.
        adc_bits: The ADC resolution, if the data does not store it.
        max_events: The maximum number of events of each class from each source, or None for the default.
        seed: The seed of the sampling.

    Returns:
        The events, with warnings and notes for the report.

    Raises:
        PulsesmithError: A source is unreadable, unlabelled or continuous, or the sources are incompatible.
    """
    named_recordings = sample_sources(data, max_events, seed)
    recordings = [recording for _, recording in named_recordings]
    require_triggered(recordings)
    warnings = describe_data_origin(
        is_simulated=any(recording.simulated for recording in recordings),
        is_labelled_by_cuts=any(recording.label_note for recording in recordings),
    )
    dataset = build_dataset(named_recordings, sample_rate, adc_bits)
    return ComparisonData(dataset, list(warnings), describe_sampling(named_recordings))


def validate_dataset(dataset: Dataset, fold_count: int | None, max_subsampling: int) -> None:
    """Raise `PulsesmithError` unless `dataset` has two classes that suffice for the comparison.

    Each class needs an event for each of `fold_count` folds, and the records must be long enough after subsampling by
    `max_subsampling`.
    """
    if len(dataset.classes) != 2:
        raise PulsesmithError(
            f"compare needs two classes, but the data has {len(dataset.classes)}: {', '.join(dataset.classes)}"
        )
    dataset.require_events(max(fold_count or 0, _MIN_CLASS_EVENTS))
    record_length = dataset.input.record_length
    if (subsampled_length := record_length // max_subsampling) < _MIN_RECORD_LENGTH:
        detail = f" ({subsampled_length} after subsampling by {max_subsampling})" if max_subsampling > 1 else ""
        raise PulsesmithError(
            f"records of {record_length} samples{detail} are too short to compare; the minimum is {_MIN_RECORD_LENGTH}"
        )
