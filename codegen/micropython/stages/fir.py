"""The viper emitter of the FIR decision."""

from functools import cached_property
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from pulsesmith.codegen.micropython.stage_emitters import AnyFeatureEmitter, DecisionEmitter
from pulsesmith.codegen.micropython.tables import SIGN_OFFSET, Table
from pulsesmith.model import Fir
from pulsesmith.model.arithmetic import INT16
from pulsesmith.model.stages.fir import COEFFICIENT_RANGE
from pulsesmith.model.streaming.front_end import RESTORER_BLOCK_LENGTH


class LimbFormat(NamedTuple):
    """The split of each coefficient into `limb_count` limbs of `limb_bits` bits."""

    limb_count: int
    limb_bits: int


class FirEmitter(DecisionEmitter[Fir]):
    """One function that correlates the first pulse of a record with both templates, and selects its class."""

    template = "micropython/stages/fir.py.j2"
    needs_charge = False
    has_result_thresholds = False

    @property
    @override
    def workspace_fields(self) -> list[str]:
        return ["HEADROOM"]

    @property
    @override
    def workspace_arrays(self) -> dict[str, int]:
        # The points are padded with zeros on both sides.
        return {"FEATURES": self.model.conditioning.window.points + self.stage.taps}

    @property
    @override
    def feature_offset(self) -> int:
        return 4 * self.stage.peak_tap_index

    @property
    @override
    def push_chunk_length(self) -> int:
        return int(RESTORER_BLOCK_LENGTH)

    @override
    def build_tables(self, features: AnyFeatureEmitter) -> dict[str, Table]:
        description = "For each template: the limbs of its coefficients plus 32768, least significant limb first."
        return {"WEIGHTS": Table.from_values(description, "H", self._split_into_limbs(self.limb_format) + SIGN_OFFSET)}

    @property
    def truncation_bits(self) -> int:
        """The low bits of a correlation that are truncated before its last bit is rounded."""
        return max(self.stage.shift - 1, 0)

    @cached_property
    def limb_format(self) -> LimbFormat:
        """The format with the minimum limb count that keeps each sum within 2^30. Three limbs always do."""
        max_point = self.model.conditioning.compute_point_range(self.model.input.adc).magnitude
        *candidates, fallback = (LimbFormat(count, COEFFICIENT_RANGE.signed_bits // count) for count in (1, 2, 3))
        for candidate in candidates:
            magnitudes = np.abs(self._split_into_limbs(candidate))
            if magnitudes.max() <= INT16.high and magnitudes.sum(axis=2).max() * max_point <= 2**30:
                return candidate
        return fallback

    def _split_into_limbs(self, limb_format: LimbFormat) -> NDArray[np.int64]:
        """Return an array indexed by template, limb and tap. Only the most significant limb is signed."""
        shifts = limb_format.limb_bits * np.arange(limb_format.limb_count)
        limbs = np.array(self.stage.templates, dtype=np.int64)[:, None] >> shifts[:, None]
        limbs[:, :-1] %= 2**limb_format.limb_bits
        return limbs
