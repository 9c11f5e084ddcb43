"""Values with asymmetric 95% intervals, and their propagation through a function."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scipy.special import gammaincinv


class Estimate(NamedTuple):
    """A value and the limits of its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def from_count(cls, count: int) -> Estimate:
        """Return the mean of a Poisson process that gave `count` events, with Garwood's exact interval."""
        return cls(count, float(gammaincinv(count, 0.025)) if count else 0, float(gammaincinv(count + 1, 0.975)))


def propagate_intervals(function: Callable[..., float], arguments: Sequence[Estimate]) -> Estimate:
    """Return `function` of the independent `arguments`, with its interval.

    Each argument is moved to both of its limits. The decreases and the increases of the result are then added in
    quadrature separately (the method of variance estimates recovery), which keeps the asymmetry of small counts.
    """
    values = [argument.value for argument in arguments]
    result, decreases, increases = function(*values), [], []
    for index, argument in enumerate(arguments):
        changes = [function(*values[:index], limit, *values[index + 1 :]) - result for limit in argument[1:]]
        decreases.append(min(*changes, 0))
        increases.append(max(*changes, 0))
    return Estimate(result, result - math.hypot(*decreases), result + math.hypot(*increases))
