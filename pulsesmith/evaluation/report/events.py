"""The labelled events of a report, with the model's results and other derived arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pulsesmith.dsp.attenuation import Float32Array, subtract_baseline
from pulsesmith.dsp.pulse_extent import find_pulse_extent
from pulsesmith.evaluation.mixed_run import find_gamma_label
from pulsesmith.labelling.features import Mask
from pulsesmith.model import Baseline, Floats, Indices, Model, Records, Results
from pulsesmith.model.batches import iter_batches

_MAX_SAMPLED_EVENTS, _MAX_SAMPLED_VALUES = 4000, 2**21
# The pulse extent is where the mean pulse exceeds this fraction of its height.
_EXTENT_FRACTION = 0.03
_MAX_SLICE_COUNT, _EVENTS_PER_SLICE = 10, 40


@dataclass(frozen=True, eq=False)
class LabelledEvents:
    """Records with their true labels. A label is an index into `model.classes`."""

    model: Model
    classify: Callable[[Records], Results]
    """The model's reference, or a faster implementation with identical results."""
    records: Records
    labels: Indices
    sign: int
    """1 for positive pulses, -1 for negative pulses."""
    baseline: Baseline
    sources: tuple[tuple[str, Indices], ...]
    """In the order of `records`, the name of each recording and the indices of its events in that recording."""
    mixed_label: int | None = None
    is_simulated: bool = False
    is_labelled_by_cuts: bool = False
    is_held_out: bool = False
    """Whether these are only the events that training held out."""

    @property
    def mixed_name(self) -> str | None:
        """The name of the class whose run also contains background events, if there is one."""
        return None if self.mixed_label is None else self.model.classes[self.mixed_label]

    @cached_property
    def background_label(self) -> int:
        """The class whose leakage is measured."""
        return find_gamma_label(self.model, self.mixed_name)

    @cached_property
    def results(self) -> Results:
        """The integer model's result for each event."""
        return self.classify(self.records)

    @cached_property
    def is_classified(self) -> Mask:
        """Which events the model did not reject."""
        return np.asarray(self.results["label"] < len(self.model.classes))

    @cached_property
    def energies(self) -> Floats:
        """The energy of each event, in `energy_unit`."""
        if self.model.conditioning.baseline:
            return self.convert_to_energies(self.results["charge"].astype(float))
        # Without baseline subtraction, the model's charge can include the pedestal.
        batches = iter_batches(len(self.records), self.records.shape[1])
        return np.concatenate([self.compute_charges(self.records[batch]) for batch in batches])

    @property
    def energy_unit(self) -> str:
        """keVee, or ADC codes of charge if the model has no calibration."""
        return "keVee" if self.model.calibration else "ADC codes"

    @property
    def energy_title(self) -> str:
        """The title of an energy axis or column."""
        return f"{'energy' if self.model.calibration else 'charge'} ({self.energy_unit})"

    @property
    def score_title(self) -> str:
        """The title of a score axis."""
        return "score" if self.model.fir else "score (log-odds)"

    @cached_property
    def mean_pulse(self) -> Floats:
        """The mean pulse of a sample of all events."""
        records = self.records[self.sample_events(np.arange(len(self.records)))]
        return np.asarray(self.extract_pulses(records).mean(axis=0, dtype=float))

    @cached_property
    def pulse_extent(self) -> slice:
        """The samples around the peak in which the mean pulse is above 3% of its height."""
        return slice(*find_pulse_extent(self.mean_pulse, _EXTENT_FRACTION))

    @cached_property
    def slice_edges(self) -> Floats:
        """The edges of the energy slices: rounded, and about evenly spaced in logarithm. They cover all events."""
        energies = self.energies[self.is_classified] if self.is_classified.any() else self.energies
        min_edge, max_edge = np.floor(energies.min()), np.floor(energies.max()) + 1
        positive_energies = energies[energies > 0]
        slice_count = min(len(positive_energies) // _EVENTS_PER_SLICE, _MAX_SLICE_COUNT)
        lower_quantile, upper_quantile = np.quantile(positive_energies, [0.01, 0.995]) if slice_count else (1, 1)
        exact_edges = np.geomspace(lower_quantile, upper_quantile, slice_count + 1)[1:-1]
        rounded_edges = [float(f"{edge:.2g}") for edge in exact_edges]
        return np.unique([min_edge, *(edge for edge in rounded_edges if min_edge < edge < max_edge), max_edge])

    @cached_property
    def slice_indices(self) -> Indices:
        """The index of each event's energy slice."""
        return np.searchsorted(self.slice_edges[1:-1], self.energies, "right")

    def convert_to_energies(self, charges: Floats) -> Floats:
        """Return the model's `charges` in `energy_unit`."""
        calibration = self.model.calibration
        return calibration.kevee(charges) if calibration else charges

    def compute_class_scores(self, label: int, results: Results | None = None) -> Floats:
        """Return the scores in `results`, by default `self.results`, signed so that they are higher for `label`."""
        results = self.results if results is None else results
        scores = results["score"] / self.model.decision.unit
        if len(self.model.classes) == 2:
            return np.asarray(scores if label else -scores)
        return np.asarray(np.where(results["label"] == label, 1, -1) * np.abs(scores))

    def find_class_events(self, label: int) -> Indices:
        """Return the indices of the non-rejected events whose true class is `label`."""
        return np.flatnonzero(self.is_classified & (self.labels == label))

    def sample_events(self, event_indices: Indices) -> Indices:
        """Return a sorted, repeatable random sample of `event_indices` that is small enough for expensive checks."""
        max_count = max(min(_MAX_SAMPLED_EVENTS, _MAX_SAMPLED_VALUES // self.records.shape[1]), 8)
        return np.sort(np.random.default_rng(0).permutation(event_indices)[:max_count])

    def sample_class_events(self, label: int) -> Indices:
        """Return a sample, as from `sample_events`, of the non-rejected events whose true class is `label`."""
        return self.sample_events(self.find_class_events(label))

    def extract_pulses(self, records: Records) -> Float32Array:
        """Return `records` at their full length as positive, baseline-subtracted pulses."""
        return subtract_baseline(records, self.sign, self.baseline)

    def compute_charges(self, records: Records) -> Floats:
        """Return the sum of each of `records` over the pulse extent. Unlike some models' charge, it is linear."""
        return np.asarray(self.extract_pulses(records)[:, self.pulse_extent].sum(axis=1, dtype=float))

    def locate_event(self, event_index: int) -> tuple[str, int]:
        """Return the name of the recording that contains event `event_index`, and the event's index in it."""
        offsets = np.cumsum([0, *(len(indices) for _, indices in self.sources)])
        source_index = int(np.searchsorted(offsets, event_index, "right")) - 1
        name, indices = self.sources[source_index]
        return name, int(indices[event_index - offsets[source_index]])
