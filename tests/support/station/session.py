"""A run of `monitor` on both inputs of a simulated station, with an upload to each, compared with the reference."""

import csv
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

import pulsesmith as ps
from pulsesmith.inference.acquisition_log import load_acquisition_log
from pulsesmith.model import REASONS, Model, Stream
from tests.support.instrument import TIMEOUT_S

_SAMPLE_PS = 8000


@dataclass
class InputSession:
    """The recording of one input."""

    url: str
    event_count: int
    """The minimum number of events before the upload, and after it."""
    new_model: Model
    has_events: threading.Event = field(default_factory=threading.Event)
    stop: threading.Event = field(default_factory=threading.Event)
    upload_count: int | None = None

    def follow_report(self, report):
        if report.events:
            self.has_events.set()
        if self.upload_count is None and report.events >= self.event_count:
            ps.upload(self.new_model, self.url, timeout=TIMEOUT_S)
            with ps.Instrument(self.url, timeout_s=TIMEOUT_S) as instrument:
                self.upload_count = sum(instrument.get_status().labels)
        elif self.upload_count is not None and report.events >= self.upload_count + self.event_count:
            self.stop.set()

    def record_events(self, table_path, records_path):
        """Run `monitor`, and return the final status of the instrument."""
        try:
            options = {"callback": self.follow_report, "stop": self.stop, "timeout": TIMEOUT_S}
            ps.monitor(self.url, output=table_path, records=records_path, duration=30 * TIMEOUT_S, **options)
        finally:
            self.has_events.set()
        with ps.Instrument(self.url, timeout_s=TIMEOUT_S) as instrument:
            return instrument.get_status()


def copy_trigger(model, source_model):
    """Return `model` with the front end of `source_model`. A new trigger would apply from an unknown sample."""
    return Model.model_validate(model.model_dump(exclude_defaults=True) | {"front_end": source_model.front_end})


def check_session(simulator, urls, new_models, event_count, directory):
    """Record both inputs into `directory`, and assert that they equal the reference.

    The second input starts after the first has events. Each gets its one of `new_models` after `event_count` events,
    and stops after as many more.

    Returns:
        For each input, the number of events before the upload and after it, and the number of raw pulses.
    """
    sessions, futures = [InputSession(url, event_count, model) for url, model in zip(urls, new_models, strict=True)], []
    paths = [(directory / f"in{number}.csv", directory / f"in{number}.npz") for number in (1, 2)]
    # The first input must still be acquiring when the second starts, or they would not share the time base.
    sessions[0].event_count = 2**62
    with ThreadPoolExecutor() as executor:
        for session, input_paths in zip(sessions, paths, strict=True):
            futures.append(executor.submit(session.record_events, *input_paths))
            session.has_events.wait()
        sessions[0].event_count = event_count
        statuses = [future.result() for future in futures]
    assert [status.start_time for status in statuses] == [0, simulator.start_clocks[1] - simulator.start_clocks[0]]
    return [
        _check_input(simulator, input_index, statuses[input_index], new_models[input_index], *paths[input_index])
        for input_index in (0, 1)
    ]


def _check_input(simulator, input_index, status, new_model, table_path, records_path):
    model = simulator.model
    with table_path.open() as table_file:
        rows = list(csv.DictReader(line for line in table_file if not line.startswith("#")))
    events = [
        (
            int(row["score"]),
            int(row["charge"]),
            model.label_names.index(row["label"]),
            REASONS.index(row["reason"]),
            int(row["height"]),
            int(row["time_ps"]) // _SAMPLE_PS - status.start_time,
        )
        for row in rows
    ]
    # The reference takes complete blocks, so it gets more samples, and only the records within the acquisition count.
    words = simulator.get_words(input_index, 0, status.samples + 64)
    last_time = status.samples - model.input.record_length + model.front_end.pre_trigger
    old_events, new_events = (
        all_events[all_events["time"] <= last_time].tolist()
        for all_events in (Stream(source).push(words) for source in (model, new_model))
    )
    assert len(events) == len(old_events) == sum(status.labels)
    # The log must attribute each event to the model that classified it.
    old_segment, new_segment = load_acquisition_log(table_path).segments
    assert (old_segment.model_hash, new_segment.model_hash) == (model.hash, new_model.hash)
    old_count = old_segment.events
    assert events[:old_count] == old_events[:old_count] != new_events[:old_count]
    assert events[old_count:] == new_events[old_count:] != old_events[old_count:]
    assert list(status.labels) == np.bincount([event[2] for event in events], minlength=len(status.labels)).tolist()
    assert status.model_hash == new_model.hash

    pulses = ps.read(records_path)
    starts = pulses.times_ps // _SAMPLE_PS - status.start_time - model.front_end.pre_trigger
    length = model.input.record_length
    assert pulses.records.tolist() == [simulator.get_codes(input_index, start, length).tolist() for start in starts]
    assert len(starts) + status.dropped_records == len(events)
    return old_count, len(events) - old_count, len(starts)
