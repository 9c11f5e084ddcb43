"""Loading of the training data: sampling, triggering, labelling and energy windows."""

import numpy as np

from pulsesmith.data import Recording, flags
from pulsesmith.data.continuous import iter_stream_segments
from pulsesmith.data.dataset import (
    Data,
    NamedRecordings,
    are_single_long_rows,
    build_dataset,
    describe_sampling,
    label_by_time_of_flight,
    sample_sources,
    split_by_class,
)
from pulsesmith.data.sources import iter_chunks
from pulsesmith.data.triggering import build_record_extractor, extract_run_records
from pulsesmith.dsp.record_layout import get_polarity_name
from pulsesmith.dsp.trigger_estimation import RecordExtractor
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.training.like.data import conform_dataset, fill_input
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.energy import apply_energy_windows
from pulsesmith.training.preparation.self_labelling import build_unlabelled_dataset, remove_labels, require_labels
from pulsesmith.training.preparation.target_adc import convert_dataset
from pulsesmith.training.trainer import Trainer


def build_trainer(data: Data, settings: TrainingOptions) -> Trainer:
    """Load the events that `settings` select, and return a trainer for them.

    Args:
        data: The sources, as `train` takes them.
        settings: The training options.

    Raises:
        PulsesmithError: The sources cannot be read, or are inconsistent with each other or with `settings`.
    """
    by_label = not (settings.tof_window or settings.self_label)
    source_samples = sample_sources(data, settings.max_events, settings.seed, stream=settings.stream, by_label=by_label)
    like = settings.like_model
    recordings, settings = _extract_records(
        fill_input(source_samples, like, settings) if like else source_samples, settings
    )
    if settings.tof_window:
        recordings = [(name, run) for name, run, _ in label_by_time_of_flight(recordings, settings.tof_window)]
    notes, source_adc = describe_sampling(source_samples), None
    if settings.self_label:
        recordings, label_notes = remove_labels(recordings)
        dataset, notes = build_unlabelled_dataset(recordings, settings), notes + label_notes
    else:
        require_labels(recordings)
        dataset = build_dataset(recordings, settings.sample_rate, settings.adc_bits)
    if conversion := convert_dataset(dataset, recordings, settings):
        dataset, recordings, source_adc, conversion_notes = conversion
        notes += conversion_notes
    if like:
        dataset = conform_dataset(dataset, like, is_labelled=not settings.self_label)
    dataset = apply_energy_windows(dataset, settings)
    return Trainer(
        dataset,
        settings.resolve_model(dataset.classes),
        settings.progress or (lambda *_: None),
        split_by_class(recordings, dataset.classes),
        tuple(notes),
        source_adc,
    )


def _extract_records(
    named_recordings: NamedRecordings, settings: TrainingOptions
) -> tuple[NamedRecordings, TrainingOptions]:
    """Cut continuous recordings into records, and copy the parameters of that trigger into `settings`."""
    recordings = [recording for _, recording in named_recordings]
    stream_count = sum(recording.continuous for recording in recordings)
    if recordings and (are_single_long_rows(recordings) or stream_count == len(recordings)):
        if settings.target_rate is not None or settings.target_bits:
            flag = (
                f"--target-bits {settings.target_bits}"
                if settings.target_rate is None
                else f"--target-rate {settings.target_rate}"
            )
            raise PulsesmithError(f"{flag} needs triggered records, but the data is continuous: cut it with `trigger`")
        extractor, recordings = _trigger_streams(recordings, settings)
        # Firmware rejects piled-up records.
        recordings = [recording[np.asarray(recording.flags) & flags.PILE_UP == 0] for recording in recordings]
        trigger_values = extractor.front_end.model_dump(include=set(TriggerOptions.model_fields))
        settings = settings.replace_values(**trigger_values, polarity=get_polarity_name(extractor.sign))
    elif stream_count:
        raise PulsesmithError(
            f"{stream_count} of {len(recordings)} recordings are continuous and the others are triggered: "
            "extract records from the continuous ones with `trigger`"
        )
    elif settings.record_length:
        raise PulsesmithError(
            f"record_length={settings.record_length} applies only to continuous recordings: "
            "pass it to `read` for other files"
        )
    return [(name, recording) for (name, _), recording in zip(named_recordings, recordings, strict=True)], settings


def _trigger_streams(streams: list[Recording], options: TrainingOptions) -> tuple[RecordExtractor, list[Recording]]:
    """Cut `streams` into records as `trigger` does, and return the extractor and the records."""
    record_length = options.like_model.input.record_length if options.like_model else options.record_length
    read_options = ReadOptions(sample_rate=options.sample_rate, adc_bits=options.adc_bits, record_length=record_length)
    segments = [iter_stream_segments(iter_chunks(stream)) for stream in streams]
    extractor, runs = build_record_extractor(segments, options.build_trigger_options(), options.polarity, read_options)
    return extractor, [extract_run_records(extractor, run) for run in runs]
