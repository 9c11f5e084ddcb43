"""The viper emitter of the `spectrum` features."""

from functools import cached_property
from typing import override

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.micropython.stage_emitters import FeatureEmitter
from pulsesmith.codegen.micropython.tables import Table
from pulsesmith.model import Spectrum
from pulsesmith.model.stages import fft


class SpectrumEmitter(FeatureEmitter[Spectrum]):
    """An out-of-place FFT between two buffers, with its input in digit-reversed order."""

    template = "micropython/stages/spectrum.py.j2"

    @property
    def pair_count(self) -> int:
        """The length of the complex FFT, whose inputs are pairs of real points."""
        return self.stage.size // 2

    @cached_property
    def input_positions(self) -> list[int]:
        """The position of each complex input in the first buffer."""
        positions: list[int] = np.argsort(_compute_digit_reversal(self._radices)).tolist()
        return positions

    @property
    def has_radix_2_pass(self) -> bool:
        """Whether a radix-2 pass follows the radix-4 passes."""
        return self._radices[-1] == 2

    @property
    @override
    def workspace_arrays(self) -> dict[str, int]:
        return {"FFT_A": self.pair_count, "FFT_B": self.pair_count}

    @property
    @override
    def table_argument(self) -> str:
        return "OFFSETS"

    @property
    @override
    def output_order(self) -> list[int] | None:
        if self.stage.bin_count:
            return None
        nyquist_bin = self.pair_count
        mirrored_bins = (k for lower_bin in range(1, nyquist_bin // 2) for k in (lower_bin, nyquist_bin - lower_bin))
        return [0, nyquist_bin, nyquist_bin // 2, *mirrored_bins]

    @override
    def build_tables(self) -> dict[str, Table]:
        plan = fft.build_plan(self.stage.size)
        # The plan lists the second harmonic first.
        twiddles = np.concatenate(
            [
                fft_pass.twiddles[[1, 0, 2]].T[_compute_digit_reversal(self._radices[index + 1 :])].ravel()
                for index, fft_pass in enumerate(plan.passes)
                if fft_pass.radix == 4
            ]
        )
        factors = np.column_stack([twiddles.real, -twiddles.real - twiddles.imag, twiddles.imag - twiddles.real])
        split_twiddles = plan.split_twiddles[1 : self.stage.bin_count]
        return {
            "OFFSETS": Table.from_values(
                "The byte offset of every eighth point in the FFT's input.",
                "H",
                4 * np.array(self.input_positions[::4]),
            ),
            "TWIDDLES": Table.from_values(
                "For the three twiddles of each butterfly, in Q15: re, -re - im and im - re.", "i", factors
            ),
            "SPLIT_TWIDDLES": Table.from_values(
                "For each bin from 1 up: -re and -im of its twiddle in the real-FFT split step.",
                "H",
                -np.column_stack([split_twiddles.real, split_twiddles.imag]),
            ),
        }

    @property
    def _radices(self) -> list[int]:
        return [fft_pass.radix for fft_pass in fft.build_plan(self.stage.size).passes]


def _compute_digit_reversal(radices: list[int]) -> NDArray[np.intp]:
    """Return, for each position, the index with its digits reversed. The index's first digit has `radices[0]`."""
    return np.arange(np.prod(radices, dtype=int)).reshape(radices).T.ravel()
