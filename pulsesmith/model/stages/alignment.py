"""Alignment: locating the pulse in its record, so that the window can be shifted to it."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from pulsesmith.model.arithmetic import Floats
from pulsesmith.model.base import FrozenModel
from pulsesmith.model.input import Records

MAX_EDGE = 64


class Alignment(FrozenModel):
    """Finds the peak, which is the first maximum of the samples `start:stop`, and the anchor.

    The anchor is the peak or, with an `edge`, the steepest rise: the first index that maximises the sum of the next
    `edge` samples minus the sum of the previous `edge` samples. The window shifts by `anchor - nominal`, limited to
    `max_shift` and to the bounds of the record.
    """

    start: Annotated[int, Field(ge=0)]
    stop: int
    edge: Annotated[int, Field(ge=0, le=MAX_EDGE)] = 0
    nominal: Annotated[int, Field(ge=0)]
    max_shift: Annotated[int, Field(alias="reach", ge=0)]

    @model_validator(mode="after")
    def _validate_fields(self) -> Self:
        if not self.start <= self.nominal < self.stop:
            raise ValueError(
                f"alignment.nominal is {self.nominal}; it must lie within the searched samples {self.start}:{self.stop}"
            )
        if 2 * self.edge > self.stop - self.start:
            raise ValueError(
                f"alignment.edge is {self.edge}; the maximum is half of the searched samples {self.start}:{self.stop}"
            )
        return self

    def __call__(self, records: Records, sign: int, offsets: Floats) -> tuple[NDArray[np.intp], Floats]:
        """Return the anchor and the height of each of `records`, whose pulses are `sign * records + offsets`."""
        points = records[:, self.start : self.stop].astype(np.int32) * sign + offsets.astype(np.int32)[:, None]
        slopes = points
        if edge := self.edge:
            sums = np.pad(points, [(0, 0), (1, 0)]).cumsum(axis=1)
            slopes = sums[:, 2 * edge :] - 2 * sums[:, edge:-edge] + sums[:, : -2 * edge]
        return self.start + edge + slopes.argmax(axis=1), points.max(axis=1).astype(np.float64)
