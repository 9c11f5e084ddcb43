"""The HLS emitter of the `spectrum` features: a radix-2² pipeline FFT."""

from functools import cached_property
from typing import NamedTuple, override

from pulsesmith.codegen.hls.feature_emitter import FeatureEmitter, Primitive
from pulsesmith.model import Spectrum
from pulsesmith.model.stages import fft


class ButterflyStage(NamedTuple):
    """A radix-2 stage of the pipeline, which works on blocks of `span` values."""

    span: int
    is_mid_pass: bool
    """Whether it is the first stage of a radix-4 pass, which a rotation by -i follows."""
    twiddle_span: int | None
    """The span of the twiddle table that is applied after it, if any."""


class SpectrumEmitter(FeatureEmitter[Spectrum]):
    """A chain of butterfly processes that takes one complex value a cycle, and then the real-FFT split step."""

    template = "hls/stages/spectrum.cpp.j2"
    has_tables = True
    pulse_lane_count = 2
    needs_scaled_charge = True
    bottleneck_description = "the FFT is more than twice as long as a record"
    twiddle_bits = fft.TWIDDLE_BITS

    @cached_property
    @override
    def output_order(self) -> list[int | None]:
        if bin_count := self.stage.bin_count:
            return [0, *(lower_bin for lower_bin in self._lower_bins if lower_bin < bin_count)]
        nyquist_bin = self.pair_count
        mirrored_bins = (k for lower_bin in self._lower_bins for k in (lower_bin, nyquist_bin - lower_bin))
        return [0, nyquist_bin, nyquist_bin // 2, None, *mirrored_bins]

    @property
    @override
    def group_size(self) -> int:
        return 1 if self.stage.bin_count else 2

    @property
    @override
    def interval(self) -> int:
        return self.pair_count

    @property
    @override
    def extra_process_count(self) -> int:
        return 4 * len(self._plan.passes)

    @property
    @override
    def dsp_count(self) -> int:
        # Each pass but the last has one complex multiplier, and so has the split step.
        return 4 * len(self._plan.passes)

    @property
    @override
    def primitives(self) -> set[Primitive]:
        return {"compute_magnitude"}

    @property
    def pair_count(self) -> int:
        """The length of the complex FFT, whose inputs are pairs of real points."""
        return self.stage.size // 2

    @property
    def butterfly_stages(self) -> list[ButterflyStage]:
        """The radix-2 stages in pipeline order."""
        stages = []
        for fft_pass in self._plan.passes:
            if fft_pass.radix == 4:
                stages.append(ButterflyStage(fft_pass.span, is_mid_pass=True, twiddle_span=None))
            twiddle_span = None if fft_pass is self._plan.passes[-1] else fft_pass.span
            stages.append(ButterflyStage(2 * fft_pass.span // fft_pass.radix, False, twiddle_span))
        return stages

    @property
    def twiddle_tables(self) -> dict[int, list[complex]]:
        """For the span of each pass but the last, the twiddle of each position in a block."""
        unity = complex(2**fft.TWIDDLE_BITS)
        return {
            fft_pass.span: [unity] * (fft_pass.span // 4) + fft_pass.twiddles.ravel().tolist()
            for fft_pass in self._plan.passes[:-1]
        }

    @property
    def split_twiddles(self) -> list[complex]:
        """The twiddle of each pair of mirrored bins, in the order in which the pairs become complete."""
        twiddles: list[complex] = self._plan.split_twiddles[self._lower_bins].tolist()
        return twiddles

    @property
    def _plan(self) -> fft.Plan:
        return fft.build_plan(self.stage.size)

    @cached_property
    def _lower_bins(self) -> list[int]:
        """The lower bin of each mirrored pair, in the order in which the pairs become complete.

        In bit-reversed order, the two bins lie at mirrored positions within an octave, the lower bin at the even one.
        """
        mirrors = {index: index ^ (2 ** (index.bit_length() - 1) - 1) for index in range(2, self.pair_count)}
        even_positions = [mirror if index % 2 else index for index, mirror in mirrors.items() if mirror < index]
        # Bit reversal is its own inverse.
        lower_bins: list[int] = self._plan.position[even_positions].tolist()
        return lower_bins
