"""The C emitters of the `spectrum` features: the FFT's tables, in the order in which the C reads them.

The FFT transforms the real points as half as many complex values. The split step then computes real bins k and N/2 - k
from complex bin k and its mirror bin N/2 - k.
"""

from functools import cached_property
from typing import NamedTuple, cast, override

import numpy as np

from pulsesmith.codegen.c.emitter import VECTOR_LANE_COUNT, FeatureEmitter, SimdFeatureEmitter
from pulsesmith.codegen.c.integers import round_up
from pulsesmith.codegen.c.kernel import Primitives
from pulsesmith.codegen.c.simd import count_decimation_vectors
from pulsesmith.codegen.c.stages.planar_fft import MIN_PLANAR_SIZE, PlanarFft, build_planar_fft
from pulsesmith.model import Model, Spectrum
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.stages import fft


class SplitStep(NamedTuple):
    """The tables of the split step."""

    twiddles: fft.Complexes
    """The twiddle w of each pair of mirror bins, in the order in which the C visits the pairs."""
    feature_bins: list[int]
    """The real bin of each stored feature."""
    mirror_indices: list[list[int]]
    """If only the lowest bins are features: the array indices of each bin from 1 up and of its mirror bin."""


class TwiddlePass(NamedTuple):
    """A radix-4 pass that reads a table, with -conj(w) for outputs 1 to 3 of each butterfly."""

    span: int
    twiddles: list[list[complex]]


class MirrorVector(NamedTuple):
    """Four bins that the split step processes in one vector."""

    twiddle_halfwords: list[int]
    bin_indices: list[int]
    mirror_indices: list[int]


def _build_split_step(stage: Spectrum) -> SplitStep:
    plan, complex_count = fft.build_plan(stage.size), stage.size // 2
    if stage.bin_count:
        lower_bins = list(range(1, stage.bin_count))
        mirror_indices = plan.position[[[k, complex_count - k] for k in lower_bins]].tolist()
        return SplitStep(plan.split_twiddles[lower_bins], [0, *lower_bins], mirror_indices)
    # The C visits the even indices of each octave from both ends inwards. Bit reversal is its own inverse.
    even_indices = [2]
    for octave in (2**bit for bit in range(2, complex_count.bit_length() - 1)):
        even_indices += [index for i in range(0, octave // 2, 2) for index in (octave + i, 2 * octave - 2 - i)]
    lower_bins = plan.position[even_indices].tolist()
    paired_bins = [bin_index for k in lower_bins for bin_index in (k, complex_count - k)]
    return SplitStep(plan.split_twiddles[lower_bins], [0, complex_count, complex_count // 2, *paired_bins], [])


def _has_direct_input(model: Model) -> bool:
    """Return whether the FFT's inputs are consecutive samples of the record, without decimation or padding."""
    return model.conditioning.window.decimation == 1 and model.conditioning.window.points == model.width


class SimdSpectrumEmitter(SimdFeatureEmitter):
    """The spectra of a group of pulses. A twiddle is a list of its real and imaginary parts."""

    template = "c/simd/spectrum.c.j2"
    needs_fft_primitives = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        stage = cast(Spectrum, model.features)
        passes, self.split_step = fft.build_plan(stage.size).passes, _build_split_step(stage)
        self.has_direct_input = _has_direct_input(model)
        self.radix_4_spans = [fft_pass.span for fft_pass in passes if fft_pass.radix == 4]
        self.has_radix_2_pass = passes[-1].radix == 2
        self.pass_twiddles = self._separate_components(passes[0].twiddles.T[1:].ravel())
        self.split_twiddles = self._separate_components(self.split_step.twiddles)
        self.sqrt_half = int(passes[0].twiddles[1, stage.size // 16].real)

    @property
    @override
    def storage_order(self) -> list[int]:
        return self.split_step.feature_bins

    @cached_property
    @override
    def storage_offset(self) -> int:
        return self.model.features.compute_ranges(self.model.conditioning, self.model.input.adc)[0].high // 2

    @override
    def count_prefetch_calls(self) -> int:
        butterfly_count = self.model.width // 8
        return butterfly_count * len(self.radix_4_spans) + (len(self.split_step.mirror_indices) or butterfly_count - 1)

    @override
    def count_stack_vectors(self) -> int:
        return self.model.width + count_decimation_vectors(self.model)

    @staticmethod
    def _separate_components(twiddles: fft.Complexes) -> list[list[int]]:
        # The x86 table also holds -imag. That would overflow only for the twiddle -i, which the C never reads.
        return [[int(twiddle.real), max(int(twiddle.imag), -INT16.high)] for twiddle in twiddles]


class SpectrumEmitter(FeatureEmitter[Spectrum]):
    """The spectrum of one pulse."""

    template = "c/stages/spectrum.c.j2"
    simd_emitter = SimdSpectrumEmitter
    stores_complements = True

    @property
    @override
    def description(self) -> str:
        return f"|Re| + |Im| of {self.stage.count} bins of a {self.stage.size}-point FFT"

    @property
    @override
    def primitives(self) -> Primitives:
        return Primitives(needs_complex_arithmetic=True, needs_planar_fft=self.planar_fft is not None)

    @property
    @override
    def storage_order(self) -> list[int]:
        return (self.planar_fft or self.split_step).feature_bins

    @property
    @override
    def min_buffer_length(self) -> int:
        return round_up(self.stage.bin_count or 0, VECTOR_LANE_COUNT) if self.kernel.has_vectors else 0

    @property
    def has_direct_input(self) -> bool:
        """Whether the FFT's inputs are consecutive samples of the record."""
        return _has_direct_input(self.model)

    @cached_property
    def planar_fft(self) -> PlanarFft | None:
        """The tables of the planar FFT, if the kernel has it and it applies. It always computes all bins."""
        is_planar = self.kernel.has_planar_fft and self.stage.size >= MIN_PLANAR_SIZE and not self.stage.bin_count
        return build_planar_fft(self.stage.size) if is_planar else None

    @property
    def storage_indices(self) -> list[int]:
        """For each stored feature, its index in the output of the scalar split step."""
        return list(map(self.split_step.feature_bins.index, self.storage_order))

    @cached_property
    def split_step(self) -> SplitStep:
        """The tables of the split step."""
        return _build_split_step(self.stage)

    @property
    def passes(self) -> list[TwiddlePass]:
        """The passes that have a table. Only the first stores its row of twiddles that equal 1."""
        return [
            TwiddlePass(span, rows if span == self.stage.size // 2 else rows[1:])
            for span, rows in self._twiddles_by_span.items()
            if span > 8
        ]

    @property
    def diagonal_twiddles(self) -> list[complex]:
        """The two twiddles of the pass of span 8 that need a multiplication; empty if there is no such pass."""
        return self._twiddles_by_span[8][1][1:] if 8 in self._twiddles_by_span else []

    @property
    def first_pass_vectors(self) -> list[list[list[int]]]:
        """The first pass's twiddles as the halfwords of vectors: three vectors for each four butterflies."""
        twiddles = np.reshape(self.passes[0].twiddles, (-1, VECTOR_LANE_COUNT, 3)).swapaxes(1, 2)
        return [[self._arrange_halfwords(vector) for vector in outputs] for outputs in twiddles]

    @cached_property
    def mirror_vectors(self) -> list[MirrorVector]:
        """The split step's tables for a kernel with vectors."""
        plan, complex_count = fft.build_plan(self.stage.size), self.stage.size // 2
        feature_bins = self.split_step.feature_bins
        # The middle bin is its own mirror, and its twiddle is -1.
        bins = np.array(feature_bins if self.stage.bin_count else [complex_count // 2, *feature_bins[3::2]])
        bins = np.pad(bins, (0, -len(bins) % VECTOR_LANE_COUNT))
        twiddles = np.append(plan.split_twiddles, -(2**fft.TWIDDLE_BITS))[bins].conj()
        twiddles *= 1j if self.kernel.has_complex_vectors else 1
        # The first pass distributes its four outputs to the four lanes.
        lanes, vectors = np.divmod(plan.position[[bins, -bins % complex_count]], complex_count // VECTOR_LANE_COUNT)
        bin_indices, mirror_indices = (vectors * VECTOR_LANE_COUNT + lanes).reshape(2, -1, VECTOR_LANE_COUNT).tolist()
        halfwords = map(self._arrange_halfwords, twiddles.reshape(-1, VECTOR_LANE_COUNT))
        return list(map(MirrorVector, halfwords, bin_indices, mirror_indices, strict=True))

    @cached_property
    def _twiddles_by_span(self) -> dict[int, list[list[complex]]]:
        passes = fft.build_plan(self.stage.size).passes
        return {fft_pass.span: (-fft_pass.twiddles.conj()).T.tolist() for fft_pass in passes}

    def _arrange_halfwords(self, twiddles: fft.Complexes) -> list[int]:
        """Return the parts of four `twiddles`: interleaved for a kernel with complex vectors, else real ones first."""
        components = np.array([twiddles.real, twiddles.imag], dtype=int)
        halfwords: list[int] = (components.T if self.kernel.has_complex_vectors else components).ravel().tolist()
        return halfwords
