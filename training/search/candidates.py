"""The features and layer sizes of the models that the default recipe can fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pulsesmith.evaluation.float_reference import Affine, Magnitude, compute_spectra
from pulsesmith.evaluation.methods.charge_comparison import find_best_ratio
from pulsesmith.model import Conditioning, Floats, Gates, Model, Records, Spectrum, Window
from pulsesmith.model.stages.energy import compute_log_charge
from pulsesmith.model.stages.gates import FRACTION_BITS
from pulsesmith.model.stages.registry import Features
from pulsesmith.model.stages.spectrum import compute_l1_magnitude
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.options import DEFAULT_GATE_COUNT
from pulsesmith.training.preparation.batches import iter_record_batches, map_batches
from pulsesmith.training.preparation.geometry import Geometry
from pulsesmith.training.preparation.matching import SLICES_PER_OCTAVE, Examples
from pulsesmith.training.preparation.window import select_spectrum_window
from pulsesmith.training.search.gate_widths import compute_finest_edges, compute_geometric_edges, merge_gates

_DEFAULT_GATES_HIDDEN_WIDTHS = (8,)
# About 50 times a bin's rounding noise. Scaling a bin up further would let that noise affect the decisions.
_MIN_BIN_SPREAD = 1e-2
_MIN_INTEGER_FEATURE_SPREAD = 16
_AUTO_FFT_SIZE = 64
_MAX_SAMPLE_VALUES = 2**23


@dataclass(frozen=True)
class Candidate:
    """A model without its weights."""

    name: str
    conditioning: Conditioning
    features: Features
    hidden_widths: tuple[int, ...] = ()
    fixed_weights: Floats | None = None
    """For a conventional method, the weights that combine the features into one index.

    Only its scale and offset are fitted.
    """
    magnitude: Magnitude = compute_l1_magnitude

    def compute_features(self, records: Records) -> Floats:
        """Return the features of `records` in floating point."""
        return next(_iter_features([self], records))

    @property
    def min_spread(self) -> float:
        """The spread below which a feature is mostly rounding noise. Only spectra are not integers."""
        return _MIN_BIN_SPREAD if self.features.kind == "spectrum" else _MIN_INTEGER_FEATURE_SPREAD


class CandidateFit(NamedTuple):
    """A candidate's fit."""

    layers: tuple[Affine, ...]
    """The network that was fitted to all examples, as a function of the candidate's features."""
    outputs: NDArray[np.float32]
    """By network, example and output. Network k was fitted without fold k, and the last one to all folds."""


def compute_feature_tables(candidates: Sequence[Candidate], records: Records) -> list[NDArray[np.float32]]:
    """Return the features of all `records` for each of `candidates`."""
    tables = [
        np.empty((len(records), first_row.shape[1]), np.float32)
        for first_row in _iter_features(candidates, records[:1])
    ]
    for batch in iter_record_batches(records):
        for table, values in zip(tables, _iter_features(candidates, records[batch]), strict=True):
            table[batch] = values
    return tables


def _iter_features(candidates: Sequence[Candidate], records: Records) -> Iterator[Floats]:
    """Yield each candidate's features. Candidates with equal conditioning reuse its result."""
    condition_records = cache(lambda conditioning: conditioning(records))
    transform_records = cache(
        lambda conditioning, fft_size, magnitude: compute_spectra(conditioning, fft_size, records, magnitude)
    )
    for candidate in candidates:
        if (features := candidate.features).kind == "spectrum":
            yield transform_records(candidate.conditioning, features.size, candidate.magnitude)[:, : features.count]
        else:
            yield features(condition_records(candidate.conditioning))


@dataclass(frozen=True)
class CandidateBuilder:
    """Builds the candidates for one set of examples."""

    context: TrainingContext
    geometry: Geometry
    examples: Examples

    def build_all(self) -> list[Candidate]:
        """Return the candidates for the `model` option. The first is the default."""
        settings = self.context.settings
        fft_size, hidden_widths = settings.max_point_count, settings.hidden_widths
        if like := settings.like_model:
            return self._build_like(like)
        match settings.model:
            case "auto":
                return [
                    self.build_default(),
                    self._build_gates(DEFAULT_GATE_COUNT, _DEFAULT_GATES_HIDDEN_WIDTHS),
                    self._build_spectrum(settings.fft_size or _AUTO_FFT_SIZE),
                ]
            case "charge-comparison":
                return [self._build_charge_comparison()]
            case "fci":
                return [self._build_fci(fft_size)]
            case "gates":
                max_gate_count = settings.gates or DEFAULT_GATE_COUNT
                return [self._build_gates(max_gate_count, hidden_widths or _DEFAULT_GATES_HIDDEN_WIDTHS)]
            case "fdpm-linear":
                return [self._build_spectrum(fft_size)]
            case _:
                return [self._build_spectrum(fft_size, hidden_widths=hidden_widths or (fft_size // 2,))]

    def _build_like(self, like: Model) -> list[Candidate]:
        """Return the structure of `like`, and the structure of the same kind that suits the examples."""
        features, hidden_widths = like.features, tuple(len(layer.biases) for layer in like.layers[:-1])
        if features.kind == "spectrum":
            new_candidate = self._build_spectrum(features.size, features.bin_count, hidden_widths)
        elif features.kind == "gates" and features.energy:
            energy_limits = self._measure_gates(like.conditioning, features)[1]
            features = features.model_copy(update={"energy": energy_limits})
            new_candidate = (
                self._build_gates(len(features.widths), hidden_widths) if hidden_widths else self.build_default()
            )
        else:
            new_candidate = self._build_charge_comparison() if len(like.classes) == 2 else self.build_default()
        return [Candidate("the structure of --like", like.conditioning, features, hidden_widths), new_candidate]

    def build_default(self) -> Candidate:
        """Return the model that `auto` selects unless another is clearly better: gates and one linear layer."""
        geometry = self.geometry
        edges = compute_geometric_edges(geometry.anchor_offset, geometry.conditioning.window.points, geometry.rise_time)
        name = f"gates: {len(edges) - 1} fixed in {edges[-1]} samples"
        return Candidate(name, *self._build_gate_stages(edges, has_energy=True))

    def _build_gates(self, max_gate_count: int, hidden_widths: tuple[int, ...]) -> Candidate:
        """Return a network on up to `max_gate_count` gates and the logarithm of the charge."""
        edges = next(merged_edges for merged_edges in self._merged_edges if len(merged_edges) - 1 <= max_gate_count)
        name = f"gates: {len(edges) - 1} in {edges[-1]} samples{_describe_hidden_layers(hidden_widths)}"
        return Candidate(name, *self._build_gate_stages(edges, has_energy=True), hidden_widths)

    @cached_property
    def _merged_edges(self) -> list[list[int]]:
        return merge_gates(*self._finest_gates, self.examples)

    def _build_charge_comparison(self) -> Candidate:
        """Return the ratio of tail to total charge, with tuned edges."""
        edges, sums = self._finest_gates
        edge_indices = self._find_best_ratio(sums)
        start, split, stop = (edges[index] for index in edge_indices)
        name = f"charge-comparison: tail {split - start}:{stop - start}"
        if sums[:, edge_indices[0] : edge_indices[2]].sum() > sums.sum() / 2:
            return Candidate(
                name,
                *self._build_gate_stages([start, split, stop], has_energy=False),
                fixed_weights=np.array([[0.0], [1.0]]),
            )
        # A gate this short measures the energy poorly, so gates with zero weight complete the charge.
        all_edges = sorted({0, start, split, stop, edges[-1]})
        weights = _compute_ratio_weights(
            np.add.reduceat(sums, [edges.index(edge) for edge in all_edges[:-1]], 1),
            *map(all_edges.index, (start, split, stop)),
        )
        conditioning, gates = self._build_gate_stages(all_edges, has_energy=False)
        return Candidate(
            name,
            conditioning,
            gates,
            fixed_weights=weights * 2.0 ** (np.array(gates.shifts)[:, None] - min(gates.shifts)),
        )

    def _build_spectrum(
        self, fft_size: int, bin_count: int | None = None, hidden_widths: tuple[int, ...] = ()
    ) -> Candidate:
        """Return a frequency-domain model of Ai et al., on all bins or on the lowest `bin_count`."""
        features, geometry = Spectrum(kind="spectrum", size=fft_size, bin_count=bin_count), self.geometry
        window = select_spectrum_window(geometry.pulse, fft_size, self.context.settings)
        scaling_fields: dict[str, object] = {"area": features.max_area, "normalise": "charge"}
        if not self.context.settings.is_normalised:
            charges = map_batches(
                self._sample_records, lambda records: np.abs(geometry.conditioning.extract_pulses(records)).sum(axis=1)
            )
            scaling_fields |= {"normalise": "none", "nominal_charge": max(round(float(np.median(charges))), 1)}
        kind, bins = "fdpm-nonlinear" if hidden_widths else "fdpm-linear", f", {bin_count} bins" if bin_count else ""
        name = (
            f"{kind}: {fft_size} points, decimation {window.decimation}{bins}{_describe_hidden_layers(hidden_widths)}"
        )
        conditioning = geometry.replace_window(window, self.context.data.input.record_length)
        return Candidate(name, conditioning.model_copy(update=scaling_fields), features, hidden_widths)

    def _build_fci(self, fft_size: int) -> Candidate:
        """Return the ratio of one frequency band to a wider band, with tuned edges."""
        full_candidate = self._build_spectrum(fft_size)
        bins = map_batches(self.examples.records, full_candidate.compute_features)
        start, split, stop = (1 + index for index in self._find_best_ratio(bins[:, 1:]))
        band_candidate = self._build_spectrum(fft_size, stop if stop <= fft_size // 4 else None)
        assert band_candidate.features.kind == "spectrum"
        weights = _compute_ratio_weights(bins, start, split, stop)[: band_candidate.features.count]
        name = f"fci: bins {start}:{split} over {start}:{stop} of {fft_size} points"
        return Candidate(name, band_candidate.conditioning, band_candidate.features, fixed_weights=weights)

    @cached_property
    def _sample_records(self) -> Records:
        records = self.examples.records[self.examples.weights > 0]
        return records[:: records.size // _MAX_SAMPLE_VALUES + 1]

    @cached_property
    def _finest_gates(self) -> tuple[list[int], Floats]:
        """The edges of the narrowest useful gates, and each example's sums in them."""
        conditioning = self.geometry.conditioning
        edges = compute_finest_edges(self.geometry.anchor_offset, conditioning.window.points, self.geometry.rise_time)
        return edges, map_batches(
            self.examples.records, lambda records: np.add.reduceat(conditioning.extract_pulses(records), edges[:-1], 1)
        )

    def _find_best_ratio(self, values: Floats) -> tuple[int, int, int]:
        examples = self.examples
        return find_best_ratio(values, examples.labels == 1, examples.weights, examples.slices // SLICES_PER_OCTAVE)

    def _build_gate_stages(self, edges: list[int], has_energy: bool) -> tuple[Conditioning, Gates]:
        """Return the stages for `edges`, with shifts that maximise each gate's precision without saturating."""
        start, widths = self.geometry.conditioning.window.start + edges[0], tuple(np.diff(edges).tolist())
        window = Window(start=start, points=sum(widths), decimation=1, samples_per_point=1)
        conditioning = self.geometry.replace_window(window, self.context.data.input.record_length)
        shifts, energy_limits = self._measure_gates(
            conditioning, Gates(kind="gates", widths=widths, shifts=(0,) * len(widths))
        )
        return conditioning, Gates(
            kind="gates", widths=widths, shifts=shifts, energy=energy_limits if has_energy else None
        )

    def _measure_gates(self, conditioning: Conditioning, gates: Gates) -> tuple[tuple[int, ...], tuple[int, int]]:
        """Return the smallest shifts at which `gates` do not saturate, and the limits of the energy feature."""

        def measure_batch(records: Records) -> Floats:
            pulses = conditioning.extract_pulses(records)
            return np.column_stack([np.abs(gates.compute_fractions(pulses)), compute_log_charge(pulses.sum(axis=1))])

        measurements = map_batches(self._sample_records, measure_batch)
        max_fractions = np.quantile(measurements[:, :-1], 0.999, axis=0)
        shifts = np.clip(np.ceil(np.log2(max_fractions + 1)) - 14, 0, FRACTION_BITS).astype(int).tolist()
        # Outside the energy range that all classes have in common, the energy feature is clamped.
        low, high = np.quantile(measurements[:, -1], [0.001, 0.995]).astype(int).tolist()
        return tuple(shifts), (low, high)


def _compute_ratio_weights(values: Floats, start: int, split: int, stop: int) -> Floats:
    """Return weights for `tail - median_ratio * total`: the sign of `ratio - median_ratio`, with no division."""
    median_ratio = np.median(values[:, split:stop].sum(axis=1) / np.maximum(values[:, start:stop].sum(axis=1), 1e-9))
    weights = np.zeros((values.shape[1], 1))
    weights[start:split], weights[split:stop] = -median_ratio, 1 - median_ratio
    return weights


def _describe_hidden_layers(hidden_widths: tuple[int, ...]) -> str:
    return f", {'-'.join(map(str, hidden_widths))} hidden" if hidden_widths else ""
