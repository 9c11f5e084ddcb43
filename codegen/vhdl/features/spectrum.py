"""The VHDL emitter of the `spectrum` features: a radix-2² FFT with single-path delay feedback."""

from typing import NamedTuple, override

import numpy as np

from pulsesmith.codegen.vhdl.block import Beats, Block
from pulsesmith.codegen.vhdl.classifier.layout import ClassifierLayout
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.model import Spectrum
from pulsesmith.model.stages import fft

_UNIT_TWIDDLE = 2**fft.TWIDDLE_BITS
_SQRT_HALF = round(_UNIT_TWIDDLE * 0.5**0.5)
# Each butterfly negates its differences. These are the resulting signs of a pass's outputs, by radix.
_OUTPUT_SIGNS = {2: (1, -1), 4: (1, -1, -1, 1)}
_SPLIT_CLOCKS = 9
_MAGNITUDE_CLOCKS = 2


class _Instance(NamedTuple):
    """An instance of the entity `fft_{entity}`."""

    label: str
    entity: str
    generics: dict[str, object]
    clocks: int
    """The latency, without the clocks in which a butterfly waits for its second value."""
    lut: int
    dsp: int = 0


class _PassFactors(NamedTuple):
    """The factor of each position in a span: twiddles, or multiples of 90 degrees if the span is at most 8."""

    span: int
    twiddles: fft.Complexes | None
    rotations: list[int]


class SpectrumEmitter(FeatureEmitter[Spectrum]):
    """Takes two scaled points per clock, and outputs the magnitudes of one or two bins per clock."""

    point_lane_count = 2
    min_latency = 2

    @override
    def build_block(self, layout: ClassifierLayout, name: str) -> Block:
        plan, pairs, fft_length = fft.build_plan(self.stage.size), self._locate_pairs(), self.stage.size // 2
        passes = [_compute_pass_factors(fft_pass) for fft_pass in plan.passes]
        instances = [instance for factors in passes for instance in _list_instances(factors)]
        pipeline_clocks = sum(instance.clocks for instance in instances) + _SPLIT_CLOCKS + _MAGNITUDE_CLOCKS
        interval, latency = max(fft_length, pipeline_clocks), pipeline_clocks + max(pairs)
        lane_count = len(self.list_beats()[0])
        entities = ["delay", "multiplier", *dict.fromkeys(instance.entity for instance in instances), "split"]
        units = layout.render_units(
            name,
            "common/arithmetic_pkg",
            "spectrum/spectrum_pkg",
            *(f"spectrum/fft_{entity}" for entity in entities),
            "spectrum/spectrum",
            fft_length_bits=fft_length.bit_length() - 1,
            twiddle_bits=fft.TWIDDLE_BITS,
            feature_bits=layout.feature_range.signed_bits,
            lane_count=lane_count,
            passes=passes,
            stages=instances,
            sqrt_half=_SQRT_HALF,
            pairs=[pairs.get(position, fft_length - 1) for position in range(fft_length)],
            split_twiddles=plan.split_twiddles,
            split_clocks=_SPLIT_CLOCKS,
            interval=interval,
            latency=latency,
        )
        dsp = sum(instance.dsp for instance in instances) + 3
        return Block(units, interval, latency, dsp, sum(instance.lut for instance in instances) + 300 + 70 * lane_count)

    @override
    def list_beats(self) -> Beats:
        fft_length, lower_bins = self.stage.size // 2, self._locate_pairs().values()
        return [
            [k] if self.stage.bin_count else [k, fft_length - k if 2 * k < fft_length else None] for k in lower_bins
        ]

    @property
    @override
    def port_map(self) -> dict[str, str]:
        scalar_ports = {"in_scaled_charge": "scaled_charge", "in_divisor": "divisor", "out_divisor": "feature_divisor"}
        return super().port_map | scalar_ports

    def _locate_pairs(self) -> dict[int, int]:
        """Map each output position of the complex FFT that completes a needed pair of bins to the lower bin."""
        positions, fft_length = fft.build_plan(self.stage.size).position, self.stage.size // 2
        lower_bins = range(self.stage.bin_count or fft_length // 2 + 1)
        return dict(sorted((int(max(positions[k], positions[-k])), k) for k in lower_bins))


def _compute_pass_factors(fft_pass: fft.Pass) -> _PassFactors:
    twiddles = np.vstack([np.full(fft_pass.span // fft_pass.radix, _UNIT_TWIDDLE), fft_pass.twiddles])
    factors = (twiddles * np.array(_OUTPUT_SIGNS[fft_pass.radix])[:, None]).ravel()
    if fft_pass.span > 8:
        return _PassFactors(fft_pass.span, factors, [])
    # An odd multiple of 45 degrees is the next multiple of 90 degrees, followed by a rotation by -45 degrees.
    octants = np.rint(np.angle(factors) * 4 / np.pi).astype(int)
    return _PassFactors(fft_pass.span, None, ((octants + 1) // 2 % 4).tolist())


def _list_instances(factors: _PassFactors) -> list[_Instance]:
    span = factors.span

    def create_butterfly(distance: int) -> _Instance:
        return _Instance(
            f"butterfly_{distance}", "butterfly", {"DISTANCE": distance}, 1, 85 + 32 * (2 < distance <= 32)
        )

    def create_rotator(label: str, rotations: str, run_length: int) -> _Instance:
        generics: dict[str, object] = {"ROTATIONS": rotations, "RUN_BITS": run_length.bit_length() - 1}
        return _Instance(f"{label}_{span}", "rotator", generics, 1, 36)

    instances = [create_butterfly(span // 2)]
    if span > 2:
        instances += [create_rotator("rotator", "(0, 0, 0, 3)", span // 4), create_butterfly(span // 4)]
    if factors.rotations:
        instances.append(create_rotator("twiddle", f"SPAN_{span}_ROTATIONS", 1))
    else:
        table = f"build_twiddles(SPAN_{span}_REAL, SPAN_{span}_IMAGINARY)"
        instances.append(_Instance(f"twiddle_{span}", "twiddle", {"TWIDDLES": table}, 4, 100, dsp=3))
    if span == 8:
        instances.append(_Instance("rotator_45_degrees", "rotator_45", {}, 4, 120, dsp=1))
    return instances
