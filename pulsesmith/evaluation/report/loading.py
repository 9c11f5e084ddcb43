"""Loading and validation of the events that `evaluate` is given."""

from collections.abc import Callable, Mapping

import numpy as np

from pulsesmith.data import Recording
from pulsesmith.data.dataset import (
    Data,
    get_recording_labels,
    label_by_time_of_flight,
    list_named_sources,
    require_triggered,
)
from pulsesmith.data.sources import load_recording, validate_records
from pulsesmith.dsp.record_layout import find_pulse_layout
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.evaluation.held_out import select_held_out
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.inference.run_check import check_run, get_run_signature
from pulsesmith.model import Indices, Model, Records, Results
from pulsesmith.model.class_roles import find_class


def load_events(
    model: Model,
    data: Data,
    select_classifier: Callable[[Model, int], Callable[[Records], Results]],
    *,
    mixed: str | None,
    tof_window: Mapping[str, tuple[float, float]] | None,
    held_out: bool,
    skip_run_check: bool,
) -> LabelledEvents:
    """Load labelled recordings, and check that they match a model.

    Args:
        model: The model to evaluate.
        data: The recordings or their files.
        select_classifier: Returns the model's implementation for a given number of bytes of records. It is a parameter
            because it can compile C, and this package must not import the code generators.
        mixed: The name of the mixed class. None selects the one from training, and "" selects no class.
        tof_window: The `(low, high)` time of flight of each class, if the labels are times.
        held_out: Whether to select only the events that training held out.
        skip_run_check: Whether to accept runs that differ from the training runs.

    Returns:
        The selected events of all recordings.

    Raises:
        PulsesmithError: A recording is unreadable, empty or unlabelled, or does not match the model; or no event is
            selected.
    """
    if mixed is None and model.training:
        mixed = model.training.mixed
    mixed_label = find_class(model.classes, mixed, "--mixed") if mixed else None
    recordings = _load_recordings(model, data, tof_window)
    label_chunks, record_chunks, sources = [], [], []
    for class_name, recording, event_indices in recordings:
        source_name = _get_source_name(class_name, recording)
        if not len(recording):
            raise PulsesmithError(f"{source_name} has 0 events; the minimum is 1")
        labels = _map_to_model_labels(model, class_name, recording)
        with prefix_errors("" if recording.source else source_name):
            records = validate_records(model, recording)
        with prefix_errors(source_name):
            check_run(model, get_run_signature(model, skip_run_check), records)
            selection = select_held_out(model, records, labels) if held_out else slice(None)
        label_chunks.append(labels[selection])
        record_chunks.append(records[selection])
        sources.append((source_name, event_indices[selection]))
    records = np.concatenate(record_chunks) if len(record_chunks) > 1 else record_chunks[0]
    if not len(records):
        event_count = sum(len(recording) for _, recording, _ in recordings)
        raise PulsesmithError(f"--held-out selects 0 of {event_count:,} events: give all files of the training data")
    conditioning = model.conditioning
    # An imported network can take raw ADC codes, and then specifies neither polarity nor baseline.
    sign, baseline = (conditioning.sign, conditioning.baseline) if conditioning.baseline else find_pulse_layout(records)
    return LabelledEvents(
        model,
        select_classifier(model, records.nbytes),
        records,
        np.concatenate(label_chunks),
        sign,
        baseline,
        sources=tuple(sources),
        mixed_label=mixed_label,
        is_simulated=any(recording.simulated for _, recording, _ in recordings),
        is_labelled_by_cuts=any(recording.label_note for _, recording, _ in recordings),
        is_held_out=held_out,
    )


def _load_recordings(
    model: Model, data: Data, tof_window: Mapping[str, tuple[float, float]] | None
) -> list[tuple[str | None, Recording, Indices]]:
    """Return each recording with its class name, if it has one, and the indices of its events in its source."""
    recordings = [(class_name, load_recording(source)) for class_name, source in list_named_sources(data)]
    if not recordings:
        raise PulsesmithError(f"data is {data!r}; expected at least 1 recording to evaluate the model on")
    require_triggered([recording for _, recording in recordings], model.input.record_length)
    if tof_window:
        return list(label_by_time_of_flight(recordings, tof_window))
    return [(class_name, recording, np.arange(len(recording))) for class_name, recording in recordings]


def _map_to_model_labels(model: Model, class_name: str | None, recording: Recording) -> Indices:
    names, name_indices = get_recording_labels(class_name, recording)
    source_name = _get_source_name(class_name, recording)
    return np.array([find_class(model.classes, name, source_name) for name in names], dtype=np.intp)[name_indices]


def _get_source_name(class_name: str | None, recording: Recording) -> str:
    return recording.source or ("the recording" if class_name is None else f"the {class_name} array")
