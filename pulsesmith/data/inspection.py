"""The statistics that `inspect` reports for each channel of a file, and its suggested `train` command."""

import glob
import shlex
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.data import Recording, Run, flags
from pulsesmith.data.dataset import validate_orientation
from pulsesmith.data.inspection_plots import Traces
from pulsesmith.data.paths import list_files, list_split_files
from pulsesmith.data.read_options import Channel
from pulsesmith.data.run import Chunk, Progress
from pulsesmith.data.sources import Source, is_file_source, iter_chunks, load_recording
from pulsesmith.data.units import PICOSECONDS
from pulsesmith.dsp.pulse_extent import compute_robust_std
from pulsesmith.dsp.record_layout import find_pulse_layout, get_polarity_name
from pulsesmith.dsp.sample_repetition import estimate_repeat_count
from pulsesmith.dsp.trigger_estimation import estimate_stream_polarity, select_baseline_blocks
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.model import Records

_MAX_RETAINED_SAMPLES = 2**22
_PLOTTED_PULSE_COUNT = 30
_ARRAY_FORMATS = ("NumPy", "MATLAB", "HDF5")


@dataclass(frozen=True)
class Inspection:
    """The statistics of one channel of one file.

    Levels are in ADC codes. A value that the file does not state is None.
    """

    file: str
    format: str
    channel: int | None
    board: int | None
    events: int
    samples: int
    sample_rate_hz: float | None
    repeat_count: int
    """How many times each sample is stored. The ADC's own rate is `sample_rate_hz` divided by this."""
    adc_bits: int | None
    volts_per_code: float | None
    duration_s: float | None
    event_rate_hz: float | None
    polarity: str | None
    """The polarity that `train` would detect. None if the records are constant."""
    stated_polarity: str | None
    """The polarity in the digitizer's settings."""
    baseline: float
    noise: float
    """The median over all records of the baseline's standard deviation within a record."""
    minimum: int
    maximum: int
    clipped: int
    """The number of events that reach the ADC's rail in the direction of their pulse."""
    flags: dict[str, int]
    fake_events: int
    labels: dict[str, int] | None
    next_command: str
    traces: Traces = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints: all fields except `traces`."""
        return {
            dataclass_field.name: getattr(self, dataclass_field.name)
            for dataclass_field in fields(self)
            if dataclass_field.name != "traces"
        }


def inspect_source(source: Source, progress: Progress | None, options: ReadOptions) -> Iterator[Inspection]:
    """Yield an `Inspection` for each file and channel of `source`.

    `options` are the read options, and `progress` is called after each chunk. Raises `PulsesmithError` if the source
    cannot be read or has no events.
    """
    if is_file_source(source):
        yield from _inspect_run(Run(source, progress=progress, **options), options)
        return
    recording = load_recording(source)
    if not len(recording):
        raise PulsesmithError(
            f"{recording.source or 'the array'} has no events: its shape is {recording.records.shape}"
        )
    statistics = _ChannelStatistics(recording.source, "recording", None, recording)
    for chunk in iter_chunks(recording):
        statistics.add_events(chunk.pulses)
    yield statistics.build_inspection("")


def _inspect_run(run: Run, options: ReadOptions) -> Iterator[Inspection]:
    def get_entry_name(chunk: Chunk) -> str:
        return run.name if chunk.file.is_capture else chunk.pulses.source

    for name, group in groupby(run.iter_all_channels(), get_entry_name):
        statistics_by_channel: dict[tuple[Channel, int], _ChannelStatistics] = {}
        for file, channel, recording, _, fake_event_count, is_stream_segment in group:
            key = channel, 0 if is_stream_segment else recording.records.shape[1]
            if is_stream_segment and key in statistics_by_channel:
                statistics_by_channel[key].extend_stream(recording)
                continue
            statistics_by_channel[key] = statistics_by_channel.get(key) or _ChannelStatistics(
                name, file.format, channel, recording[:0]
            )
            statistics_by_channel[key].add_events(recording).fake_event_count += fake_event_count
        channels = {channel for channel, _ in statistics_by_channel}
        for (channel, _), statistics in sorted(
            statistics_by_channel.items(), key=lambda item: (item[0][0].board or 0, item[0][0].number)
        ):
            channel_option: ReadOptions = (
                {"channel": channel.format_option_value(channels)} if len(channels) > 1 else {}
            )
            files = run.names if name == run.name else [name]
            if statistics.format.startswith("CoMPASS"):
                files = _list_split_run_names(Path(name))
            yield statistics.build_inspection(_format_train_command(statistics, files, options | channel_option))


@dataclass
class _ChannelStatistics:
    """Counts over all events of a channel, and an evenly spaced subsample of its records."""

    file: str
    format: str
    channel: Channel | None
    metadata: Recording
    event_count: int = 0
    fake_event_count: int = 0
    minimum_counts: Counter[int] = field(default_factory=Counter)
    maximum_counts: Counter[int] = field(default_factory=Counter)
    flags: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    time_range_ps: list[int] = field(default_factory=list)
    retained_records: list[Records] = field(default_factory=list)
    stride: int = 1
    appended_sample_count: int = 0

    def add_events(self, recording: Recording) -> _ChannelStatistics:
        """Accumulate the events of `recording`, and return self."""
        self.minimum_counts.update(_count_values(recording.records.min(axis=1)))
        self.maximum_counts.update(_count_values(recording.records.max(axis=1)))
        if recording.labels is not None:
            self.labels.update(_count_values(recording.labels))
        if recording.flags is not None:
            self.flags.update({name: int(np.count_nonzero(recording.flags & bit)) for name, bit in flags.NAMES.items()})
        if recording.times_ps is not None:
            times = [*self.time_range_ps, int(np.min(recording.times_ps)), int(np.max(recording.times_ps))]
            self.time_range_ps = [min(times), max(times)]
        self.retained_records.append(recording.records[-self.event_count % self.stride :: self.stride].astype(np.int32))
        self.event_count += len(recording)
        while self.event_count // self.stride > max(_MAX_RETAINED_SAMPLES // recording.records.shape[1], 8):
            self.retained_records, self.stride = [np.concatenate(self.retained_records)[::2].copy()], 2 * self.stride
        return self

    def extend_stream(self, recording: Recording) -> None:
        """Accumulate `recording`, the next segment of a continuous recording."""
        self.minimum_counts = Counter([min(*self.minimum_counts, int(recording.records.min()))])
        self.maximum_counts = Counter([max(*self.maximum_counts, int(recording.records.max()))])
        self.appended_sample_count += recording.records.size

    def detect_transposition(self) -> bool:
        """Return whether `train` would reject the records as transposed.

        If so, warn: the other statistics are invalid.
        """
        try:
            validate_orientation(np.concatenate(self.retained_records))
        except PulsesmithError:
            warnings.warn(
                f"{self.file}: the table appears to have one pulse per column, in {self.event_count:,} rows; expected "
                "one pulse per row",
                stacklevel=2,
            )
            return True
        return False

    def build_inspection(self, next_command: str) -> Inspection:
        """Return the accumulated statistics, with `next_command` as the suggested command."""
        records, metadata = np.concatenate(self.retained_records), self.metadata
        sign, baseline_region = 0, records
        with suppress(PulsesmithError):  # Constant records have no polarity.
            sign, baseline_span = find_pulse_layout(records)
            baseline_region = records[:, baseline_span.start : baseline_span.stop]
        if metadata.continuous:
            sign, baseline_region = estimate_stream_polarity(list(records)), select_baseline_blocks(list(records))
        baseline = float(np.median(baseline_region.mean(axis=1)))
        # A baseline of one sample has no variance within a record.
        noise = float(
            np.median(baseline_region.std(axis=1, ddof=1))
            if baseline_region.shape[1] > 1
            else compute_robust_std(baseline_region[:, 0])
        )
        peak_counts = self.minimum_counts if sign < 0 else self.maximum_counts
        duration = (self.time_range_ps[1] - self.time_range_ps[0]) / PICOSECONDS["s"] if self.time_range_ps else None
        pulses = (sign or 1) * (
            records - (baseline if metadata.continuous else baseline_region.mean(axis=1, keepdims=True))
        )
        return Inspection(
            file=self.file,
            format=self.format,
            channel=self.channel.number if self.channel else metadata.channel,
            board=self.channel.board if self.channel else None,
            events=self.event_count,
            samples=records.shape[1] + self.appended_sample_count,
            sample_rate_hz=metadata.sample_rate_hz,
            repeat_count=estimate_repeat_count(records),
            adc_bits=metadata.adc_bits,
            volts_per_code=metadata.volts_per_code,
            duration_s=duration,
            event_rate_hz=(self.event_count - 1) / duration if duration else None,
            polarity=get_polarity_name(sign) if sign else None,
            stated_polarity=metadata.polarity,
            baseline=round(baseline, 2),
            noise=round(noise, 2),
            minimum=int(min(self.minimum_counts)),
            maximum=int(max(self.maximum_counts)),
            clipped=_count_clipped_events(peak_counts, sign, metadata, min(self.minimum_counts) < 0),
            flags=dict(+self.flags),
            fake_events=self.fake_event_count,
            labels=dict(sorted(self.labels.items())) or None,
            next_command=next_command,
            traces=Traces.from_pulses(pulses, _PLOTTED_PULSE_COUNT, self.stride, metadata.sample_rate_hz),
        )


def _count_values(values: NDArray[Any]) -> dict[Any, int]:
    return dict(zip(*(column.tolist() for column in np.unique(values, return_counts=True)), strict=True))


def _count_clipped_events(peak_counts: Counter[int], sign: int, metadata: Recording, is_signed: bool) -> int:
    """Count the events that peak at the extreme code, if it is a rail or if the peaks accumulate there."""
    if not sign:
        return 0
    extreme_code = min(peak_counts) if sign < 0 else max(peak_counts)
    widths: Sequence[int] = [metadata.adc_bits] if metadata.adc_bits else range(8, 17)
    rails = {
        rail
        for bits in widths
        for rail in ((-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if is_signed else (0, 2**bits - 1))
    }
    neighbor_count = sum(peak_counts[extreme_code - sign * distance] for distance in range(1, 5))
    is_accumulated = len(peak_counts) > 8 and peak_counts[extreme_code] >= 5 + 3 * neighbor_count
    return (
        peak_counts[extreme_code]
        if is_accumulated or (extreme_code in rails and metadata.volts_per_code is None)
        else 0
    )


def _list_split_run_names(path: Path) -> list[str]:
    """Return the files of the split run of `path`: as a glob pattern, unless that also matches another run."""
    run_paths = list_split_files(path)
    pattern = f"{glob.escape(str(run_paths[0].with_suffix('')).removesuffix('_0'))}*{path.suffix}"
    with suppress(PulsesmithError):
        if len(run_paths) > 1 and list_files(pattern) == run_paths:
            return [pattern]
    return list(map(str, run_paths))


def _format_train_command(statistics: _ChannelStatistics, files: Sequence[str], options: ReadOptions) -> str:
    """Return a `train` command line, with upper-case placeholders for the values that the user must supply."""
    if len(statistics.labels) > 1:
        arguments = [f"./{name}" if name.startswith("-") else name for name in files]
    else:
        arguments = [*(f"CLASS={name}" for name in files), "OTHER_CLASS=FILE"]
    if statistics.detect_transposition() and statistics.format.startswith(_ARRAY_FORMATS):
        options = options | {"record_length": statistics.event_count}
    if statistics.metadata.sample_rate_hz is None:
        options = options | {"sample_rate": "RATE"}
    for option, value in options.items():
        if value is not None and value is not False:
            arguments += [f"--{option.replace('_', '-')}", *([] if value is True else [str(value)])]
    return shlex.join(["pulsesmith", "train", *arguments, "-o", "model.json"])
