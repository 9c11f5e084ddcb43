"""The training set: the recordings of all classes, validated and concatenated."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import cast

import numpy as np

from pulsesmith.data import Recording, Run, format_rate, parse_rate
from pulsesmith.data.read_options import format_list
from pulsesmith.data.sampling import sample_events
from pulsesmith.data.sources import Source, load_recording, open_source
from pulsesmith.data.units import is_same_rate
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Adc, Indices, Input, Range, Records
from pulsesmith.model.base import translate_validation_error
from pulsesmith.model.class_names import validate_class_names
from pulsesmith.model.input import ADC_BITS, validate_integer_samples
from pulsesmith.model.streaming.front_end import MAX_STREAM_RECORD

type Data = Mapping[str, Source] | Sequence[Source | tuple[str | None, Source]] | Source
type NamedRuns = Sequence[tuple[str | None, Run]]
"""Runs that the command line has opened with its read options, each with an optional class name."""
type NamedRecordings = Sequence[tuple[str | None, Recording]]


def sample_sources(
    data: Data | NamedRuns, max_events: int | None, seed: int, *, stream: bool = False, by_label: bool = True
) -> NamedRecordings:
    """Draw a random sample of each source, so that memory use does not depend on the file size.

    Args:
        data: The sources, with optional class names.
        max_events: The limit for each label of each source, or None for the default.
        seed: The seed of the sample.
        stream: Whether the samples are continuous.
        by_label: Whether the limit applies to each label separately.

    Returns:
        The class name and the sampled recording of each source.

    Raises:
        PulsesmithError: If a source cannot be read, or `max_events` or `seed` is out of range.
    """
    sources = cast(list[tuple[str | None, Source | Run]], list_named_sources(cast(Data, data)))
    runs = [
        (
            name,
            source_or_run if isinstance(source_or_run, Run) else open_source(source_or_run, None, {"stream": stream}),
        )
        for name, source_or_run in sources
    ]
    return [(name, sample_events(run, max_events, seed, by_label)) for name, run in runs]


def describe_sampling(recordings: NamedRecordings) -> list[str]:
    """Return a report line for each of `recordings` that is a subsample of its source."""
    return [
        (
            f"Sampled {len(recording):,} of the {recording.total_event_count:,} events of "
            f"{recording.source or name or 'the data'} at random: raise --max-events to use more; `evaluate` uses all."
        )
        for name, recording in recordings
        if recording.total_event_count
    ]


def are_single_long_rows(recordings: Sequence[Recording]) -> bool:
    """Return whether all `recordings` are a single long row, and therefore continuous even if not declared so."""
    return bool(recordings) and all(
        len(recording) == 1 and recording.records.size > MAX_STREAM_RECORD for recording in recordings
    )


def require_triggered(recordings: Sequence[Recording], record_length: int | None = None) -> None:
    """Raise `PulsesmithError` if one of `recordings` is continuous.

    A single row of `record_length` samples counts as a triggered record.
    """
    are_streams = are_single_long_rows(recordings)
    for recording in recordings:
        if recording.continuous or (are_streams and recording.records.size != record_length):
            raise PulsesmithError(
                f"{recording.source or 'the data'} is a continuous recording of {recording.records.size:,} samples; "
                "expected triggered records: extract them with `pulsesmith trigger`"
            )


def build_dataset(data: Data, sample_rate: float | str | None, adc_bits: int | None) -> Dataset:
    """Validate and concatenate the labelled sources in `data`, and return them as a `Dataset`.

    `sample_rate` and `adc_bits` supply values that the files do not state. Raises `PulsesmithError` if there is no
    source, if labels are missing, or if the sources are incompatible.
    """
    recordings = [(name, load_recording(source)) for name, source in list_named_sources(data)]
    if not recordings:
        raise PulsesmithError("no training data: `data` has 0 sources; the minimum is 1")
    classes, labels = _encode_labels(recordings)
    validate_class_names(classes)
    records, source = concatenate_recordings(recordings, sample_rate, adc_bits)
    has_adc_bits = adc_bits is not None or any(recording.adc_bits for _, recording in recordings)
    return Dataset(records, labels, classes, source, has_adc_bits)


def concatenate_recordings(
    recordings: NamedRecordings, sample_rate: float | str | None, adc_bits: int | None
) -> tuple[Records, Input]:
    """Return the concatenated records of `recordings`, and the description of their digitizer.

    `sample_rate` and `adc_bits` supply values that the recordings do not state. Raises `PulsesmithError` if a recording
    is empty or invalid, or if the recordings cannot be from one digitizer.
    """
    source_names = [recording.source or ("" if name is None else f"class {name!r}") for name, recording in recordings]
    tables = []
    for source_name, (_, recording) in zip(source_names, recordings, strict=True):
        with prefix_errors(source_name):
            tables.append(validate_integer_samples(recording.records))
            if not tables[-1].size:
                raise PulsesmithError(f"there are no events: the records have the shape {tables[-1].shape}")
            validate_orientation(tables[-1])
    _get_common_value("record lengths", [table.shape[1] for table in tables], source_names)
    _get_common_value("polarities", [recording.polarity for _, recording in recordings], source_names)
    steps = [recording.volts_per_code and f"{recording.volts_per_code:.3g}" for _, recording in recordings]
    _get_common_value("code steps in volts (set one with --volts-per-code)", steps, source_names)
    for name in dict.fromkeys(name for name, _ in recordings):
        if (
            len(
                channels := {recording.channel for other_value, recording in recordings if other_value == name} - {None}
            )
            > 1
        ):
            subject = "the data" if name is None else f"the class {name!r}"
            warnings.warn(f"{subject} mixes the channels {', '.join(sorted(map(str, channels)))}", stacklevel=4)
    bits = _get_common_value(
        "ADC widths", [adc_bits, *(recording.adc_bits for _, recording in recordings)], ["--adc-bits", *source_names]
    )
    rates = [
        None if sample_rate is None else parse_rate(sample_rate),
        *(recording.sample_rate_hz for _, recording in recordings),
    ]
    rate = next(filter(None, rates), None)
    if rate is None:
        raise PulsesmithError(
            f"the sample rate of {format_list(list(filter(None, source_names))) or 'the data'} is unknown: add "
            "--sample-rate, such as 250MHz"
        )
    formatted_rates = [
        other_value and format_rate(rate if is_same_rate(rate, other_value) else other_value) for other_value in rates
    ]
    _get_common_value("sample rates", formatted_rates, ["--sample-rate", *source_names])

    adc = Adc.from_samples(np.array([(table.min(), table.max()) for table in tables]), bits)
    for index, source_name in enumerate(source_names):
        with prefix_errors(source_name):
            tables[index] = adc.validate_codes(tables[index])
    with translate_validation_error("cannot train on these records"):
        source = Input(record_length=tables[0].shape[1], sample_rate_hz=rate, adc=adc)
    return np.concatenate(tables) if len(tables) > 1 else tables[0], source


def label_by_time_of_flight(
    data: Data, windows: Mapping[str, tuple[float, float]]
) -> list[tuple[str, Recording, Indices]]:
    """Assign events to classes by their label, which is a time of flight.

    Args:
        data: Sources without class names, whose labels are times of flight.
        windows: The half-open time interval of each class.

    Returns:
        For each class and source: the class name, the selected events, and their indices in the source.

    Raises:
        PulsesmithError: If a window is invalid or selects no event, or if a source has no times of flight.
    """
    spans = sorted(windows.values())
    if any(low >= high for low, high in spans) or any(
        earlier_window[1] > later_window[0] for earlier_window, later_window in pairwise(spans)
    ):
        window_list = ", ".join(f"{name}={low:g}:{high:g}" for name, (low, high) in windows.items())
        raise PulsesmithError(
            f"--tof-window {window_list}: each window must start before it stops, and windows must not overlap"
        )
    timed_recordings = []
    for name, source in list_named_sources(data):
        recording = load_recording(source)
        with prefix_errors(recording.source):
            if name is not None or recording.labels is None:
                actual = "has no labels" if name is None else f"is given as the class {name!r}"
                raise PulsesmithError(
                    f"the source {actual}; --tof-window requires a time-of-flight column: set "
                    "--label-column, and omit CLASS="
                )
            try:
                timed_recordings.append(
                    (replace(recording, labels=None), np.asarray(recording.labels).astype(np.float64))
                )
            except ValueError as error:
                raise PulsesmithError(
                    f"the labels are not times of flight ({error}): name the time column with --label-column"
                ) from error
    class_recordings = []
    for name, (low, high) in windows.items():
        selections = [
            (recording, np.flatnonzero((low <= times) & (times < high))) for recording, times in timed_recordings
        ]
        if not any(len(event_indices) for _, event_indices in selections):
            raise PulsesmithError(f"no event has a time of flight in the window {low:g}:{high:g} of {name!r}")
        class_recordings += [
            (name, recording[event_indices], event_indices)
            for recording, event_indices in selections
            if len(event_indices)
        ]
    return class_recordings


def validate_orientation(table: Records) -> None:
    """Raise `PulsesmithError` if the pulses of `table` run down its columns.

    A mean pulse is smooth, whereas the means of consecutive events are not.
    """

    def measure_roughness(axis: int) -> float:
        means = table.mean(axis=axis)
        return float(np.abs(np.diff(means)).mean() / (means.std() or 1))

    if table.shape[1] < 4 or (min(table.shape) >= 24 and measure_roughness(0) > 0.7 and 0 < measure_roughness(1) < 0.5):
        raise PulsesmithError(
            f"the {table.shape[0]:,} rows of {table.shape[1]:,} values appear to be transposed; "
            "expected one pulse per row: transpose the array"
        )


def list_named_sources(data: Data) -> list[tuple[str | None, Source]]:
    """Return each source of `data` with its class name, which is None if it has none."""
    if isinstance(data, Mapping):
        return [(str(name), source) for name, source in data.items()]
    if isinstance(data, list | tuple):
        pairs = [item if isinstance(item, tuple) else (None, item) for item in data]
        return [(None if name is None else str(name), source) for name, source in pairs]
    return [(None, data)]  # type: ignore[list-item]


def list_sources(data: Data | NamedRuns) -> list[Source]:
    """Return the sources of `data` without their class names."""
    return [source for _, source in list_named_sources(cast(Data, data))]


def _encode_labels(recordings: NamedRecordings) -> tuple[tuple[str, ...], Indices]:
    """Return the class names and each event's class index. Names are compared case-insensitively.

    Named classes keep their order, and the labels of all other files are sorted together.
    """
    recording_labels = [get_recording_labels(name, recording) for name, recording in recordings]
    file_labels = [
        label
        for (name, _), (names, _) in zip(recordings, recording_labels, strict=True)
        if name is None
        for label in names
    ]
    classes: dict[str, str] = {}
    for name, _ in recordings:
        for class_name in sorted(file_labels, key=_get_label_sort_key) if name is None else [name]:
            classes.setdefault(class_name.casefold(), class_name)
    indices = {key: index for index, key in enumerate(classes)}
    labels = [
        np.array([indices[label.casefold()] for label in names], dtype=np.intp)[label_indices]
        for names, label_indices in recording_labels
    ]
    return tuple(classes.values()), np.concatenate(labels)


def get_recording_labels(name: str | None, recording: Recording) -> tuple[list[str], Indices]:
    """Return the class names of `recording`, and each event's index into them.

    `name` is the class of all events, or None to use the recording's labels. Raises `PulsesmithError` if there is
    neither, or if `name` is given for a recording of several classes.
    """
    source_name = recording.source or "the recording"
    if recording.labels is None:
        if name is None:
            raise PulsesmithError(
                f"{source_name} has no labels: give it a class as CLASS=FILE, or name its --label-column"
            )
        return [name], np.zeros(len(recording), dtype=np.intp)
    unique_labels, label_indices = np.unique(recording.labels, return_inverse=True)
    if name is not None and len(unique_labels) > 1:
        raise PulsesmithError(
            f"{source_name} has labels of {len(unique_labels)} classes, so it cannot be the class {name!r}"
        )
    return [str(label) for label in unique_labels] if name is None else [name], label_indices


def split_by_class(recordings: NamedRecordings, classes: Sequence[str]) -> list[tuple[str, Records]]:
    """Return the records of each class in each of `recordings`, with the class name as it appears in `classes`."""
    class_names, runs = {name.casefold(): name for name in classes}, []
    for name, recording in recordings:
        names, indices = get_recording_labels(name, recording)
        for index, label in enumerate(names):
            runs.append(
                (class_names[label.casefold()], recording.records[indices == index] if names[1:] else recording.records)
            )
    return runs


def _get_label_sort_key(name: str) -> tuple[float, str]:
    return float(name) if re.fullmatch(r"[-+]?\d+(\.\d+)?", name) else np.inf, name.casefold()


def _get_common_value[Value](
    quantity: str, values: Sequence[Value | None], source_names: Sequence[str]
) -> Value | None:
    """Return the common value of `values`, ignoring None. Raise `PulsesmithError` if they differ."""
    titles_by_value = {
        value: source_name for value, source_name in zip(values, source_names, strict=True) if value is not None
    }
    if len(titles_by_value) > 1:
        raise PulsesmithError(
            f"the {quantity} differ: "
            + ", ".join(f"{value} in {source_name}" for value, source_name in titles_by_value.items())
        )
    return next(iter(titles_by_value), None)


@dataclass(frozen=True)
class Dataset:
    """Labelled records of one digitizer. A label is an index into `classes`."""

    records: Records
    labels: Indices
    classes: tuple[str, ...]
    input: Input
    has_adc_bits: bool = True
    """Whether the user or a file gave the ADC's width. If not, `input` accepts any 16-bit code."""

    @cached_property
    def rails(self) -> Range:
        """The codes at which the ADC may clip. Without its width, they are those of the narrowest that fits."""
        low, high, adc = int(self.records.min()), int(self.records.max()), self.input.adc
        ranges = (Range.from_width(bits, signed=low < 0) for bits in range(ADC_BITS.low, ADC_BITS.high + 1))
        rails = (
            adc.range
            if self.has_adc_bits
            else next(code_range for code_range in ranges if code_range.contains(Range(low, high)))
        )
        # Left-justified codes never set the lowest bits.
        used_bits = int(np.bitwise_or.reduce(self.records, axis=None))
        return Range(rails.low, rails.high + 1 - (used_bits & -used_bits or 1))

    def require_events(self, min_event_count: int) -> None:
        """Raise `PulsesmithError` if a class has fewer than `min_event_count` events."""
        for name, count in zip(self.classes, np.bincount(self.labels, minlength=len(self.classes)), strict=True):
            if count < min_event_count:
                raise PulsesmithError(
                    f"the class {name!r} has too few events: {count}; the minimum is {min_event_count}"
                )
