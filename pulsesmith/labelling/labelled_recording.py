"""Labelling of a water Cherenkov run by clusters or by muon decays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import Recording
from pulsesmith.data.dataset import concatenate_recordings, require_triggered
from pulsesmith.dsp.record_layout import find_pulse_layout, get_polarity_name
from pulsesmith.errors import PulsesmithError
from pulsesmith.labelling.clustering import Clustering, find_clusters
from pulsesmith.labelling.features import PulseRun
from pulsesmith.labelling.muon_decay import Decays, find_decay_pairs, validate_single_pulse_records
from pulsesmith.model import Records
from pulsesmith.model.base import translate_validation_error


class LabelOptions(NamedTuple):
    """The validated arguments of `pulsesmith.label`, which documents them."""

    method: str
    cluster_count: int
    keep_fraction: float
    seed: int
    min_delay_us: float
    cut_length: int
    sample_rate: float | str | None
    adc_bits: int | None
    polarity: str | None
    baseline: tuple[int, int] | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LabelledRecording(Recording):
    """The events that `label` retained. The added fields describe the selection, and indexing does not change them."""

    findings: Clustering | Decays
    polarity: str
    baseline: tuple[int, int]


class _Selection(NamedTuple):
    """The result of one labelling method."""

    records: Records
    labels: NDArray[np.str_]
    details: Clustering | Decays
    description: str


def label_recordings(recordings: Sequence[Recording], options: LabelOptions) -> LabelledRecording:
    """Return the events of `recordings` that the method in `options` can label, with their labels.

    Raises `PulsesmithError` if the recordings are continuous or incompatible, or do not support that method.
    """
    run = _build_run(recordings, options)
    selection = METHODS[options.method](run, recordings, options)
    # Time stamps are valid only for uncropped events on one clock.
    has_valid_times = len(recordings) == 1 and selection.records.shape[1] == run.records.shape[1]
    times_ps = recordings[0].times_ps if has_valid_times else None
    return LabelledRecording(
        selection.records,
        run.input.sample_rate_hz,
        options.adc_bits or next(filter(None, (recording.adc_bits for recording in recordings)), None),
        selection.labels,
        simulated=all(recording.simulated for recording in recordings),
        times_ps=None if times_ps is None else times_ps[selection.details.events],
        label_note=f"The labels are cuts on the pulses, not truth: {selection.description}.",
        findings=selection.details,
        polarity=get_polarity_name(run.sign),
        baseline=(run.baseline.start, run.baseline.stop),
    )


def _build_run(recordings: Sequence[Recording], options: LabelOptions) -> PulseRun:
    require_triggered(recordings)
    if (event_count := sum(map(len, recordings))) < 2:
        raise PulsesmithError(f"the event count of the input is {event_count}; labelling needs at least 2")
    records, model_input = concatenate_recordings(
        [(None, recording) for recording in recordings], options.sample_rate, options.adc_bits
    )
    with translate_validation_error("cannot label"):
        sign, baseline = find_pulse_layout(records, options.polarity, options.baseline)
    return PulseRun(records, model_input, sign, baseline)


def _select_by_clusters(run: PulseRun, recordings: Sequence[Recording], options: LabelOptions) -> _Selection:
    validate_single_pulse_records(run, options.cut_length, options.min_delay_us)
    clustering = find_clusters(run.measure_features(), options.cluster_count, options.keep_fraction, options.seed)
    description = f"the central {options.keep_fraction:.0%} of k-means clusters in rise time and height"
    return _Selection(run.records[clustering.events], clustering.labels[clustering.events], clustering, description)


def _select_by_decay(run: PulseRun, recordings: Sequence[Recording], options: LabelOptions) -> _Selection:
    times_ps = [recording.times_ps for recording in recordings]
    records, decays = find_decay_pairs(run, times_ps, options.cut_length, options.min_delay_us)
    description = f"pairs of pulses tagged as muon decays, about {decays.accidental_fraction:.1%} of them accidental"
    return _Selection(records, np.tile(["muon", "electron"], len(records) // 2), decays, description)


METHODS = {"clusters": _select_by_clusters, "decay": _select_by_decay}
