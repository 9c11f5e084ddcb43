"""`trigger`: from continuous recordings to records."""

from itertools import chain
from typing import Unpack

from pulsesmith.data.continuous import iter_stream_segments
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.recording import TRIGGERED_FILE
from pulsesmith.data.run import Progress
from pulsesmith.data.sources import Source, iter_chunks, open_source
from pulsesmith.data.triggering import TriggeredRecording, build_record_extractor, extract_run_records
from pulsesmith.dsp.trigger_estimation import RecordExtractor
from pulsesmith.dsp.trigger_options import TriggerOptions
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Model, load
from pulsesmith.model.base import translate_validation_error


def trigger(
    *streams: Source,
    model: Model | PathLike | None = None,
    threshold: int | None = None,
    release: int | None = None,
    hold_off: int | None = None,
    pre_trigger: int | None = None,
    polarity: str | None = None,
    output: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> TriggeredRecording:
    """Extract records from continuous recordings, with the same trigger as the firmware.

    Without a `model`, each setting that is None is estimated from the data, as is the option `record_length`.

    Args:
        streams: Recordings, arrays or files. Each row is a separate stream.
        model: A model or its file, whose front end replaces all other trigger settings.
        threshold: The height above the baseline at which the signal turns high, in ADC codes.
        release: The height at which it turns low again, in ADC codes.
        hold_off: The number of samples after a pulse in which a crossing is not a new pulse.
        pre_trigger: The number of samples of a record before the trigger.
        polarity: `positive` or `negative`.
        output: An .npz file to write, for `label`, `train`, `evaluate` or `compare`.
        force: Also replace a file that is not an earlier output of `trigger`.
        progress: A callback that reports the progress of reading.
        options: The options of `read`.

    Returns:
        The records, with their times and flags, the front end and its counters.

    Raises:
        PulsesmithError: An option is invalid, a file cannot be read or written, or no pulse triggers.
    """
    if not streams:
        raise PulsesmithError("streams is empty; trigger needs at least one continuous recording")
    if output is not None:
        protect_inputs(output, model, streams)
        TRIGGERED_FILE.validate_path(output, force)
    with translate_validation_error("cannot trigger"):
        settings = TriggerOptions(threshold=threshold, release=release, hold_off=hold_off, pre_trigger=pre_trigger)
    options = options | {"stream": True}
    segments = iter_stream_segments(
        chain.from_iterable(iter_chunks(open_source(source, progress, options)) for source in streams)
    )
    if model is None:
        extractor, (segments,) = build_record_extractor([segments], settings, polarity, options)
    else:
        overrides = settings.model_dump() | {"polarity": polarity, "record_length": options.get("record_length")}
        for name, value in overrides.items():
            if value not in (None, ""):
                raise PulsesmithError(
                    f"--{name.replace('_', '-')} {value} conflicts with --model, which defines the trigger"
                )
        extractor = RecordExtractor.from_model(model if isinstance(model, Model) else load(model))
    recording = extract_run_records(extractor, segments)
    if output is not None:
        recording.save(output, force=force)
    return recording
