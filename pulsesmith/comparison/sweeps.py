"""The sweeps of `compare`: sequences of conditions with a lower sample rate or with added noise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pulsesmith.errors import PulsesmithError, require_choice

type SweepSelection = str | Iterable[str] | Mapping[str, Sequence[float] | None]

_MAX_LEVEL_COUNT = 32


class Sweep(NamedTuple):
    """The definition of one kind of sweep."""

    title: str
    unit: str
    axis_title: str
    default_levels: tuple[float, ...]
    """The levels that Ai et al. use."""
    level_limits: tuple[float, float]


_GAUSSIAN_NOISE_FIELDS = ("dB", "noise (dB below the highest pulse)", (50, 45, 40, 35, 30), (0, 120))
SWEEPS = {
    "rate": Sweep("Sample rate", "(subsampling factor)", "sample rate", (2, 5, 10), (2, 10_000)),
    "white": Sweep("White noise", *_GAUSSIAN_NOISE_FIELDS),
    "band-limited": Sweep("Band-limited noise", *_GAUSSIAN_NOISE_FIELDS),
    # The levels range from the typical rate of four SiPMs to ten times their maximum rate.
    "dark-count": Sweep("Dark counts", "MHz", "dark count rate (MHz)", (4.8, 11, 26, 59, 136), (0.001, 10_000)),
}


@dataclass(frozen=True)
class Condition:
    """A transformation of all records, including the training events, before any method runs."""

    subsampling: int = 1
    """The factor by which the sample rate is reduced."""
    noise: str | None = None
    """The name of the sweep whose noise is added."""
    level: float | None = None
    """The noise level, in the unit of that sweep."""

    def describe_noise(self) -> str:
        """Return a description such as "white noise, 40 dB", or "" if no noise is added."""
        if self.noise is None:
            return ""
        return f"{SWEEPS[self.noise].title.lower()}, {self.level:g} {SWEEPS[self.noise].unit}"


NOMINAL_CONDITION = Condition()
"""The unmodified records."""


def expand_sweeps(selection: SweepSelection) -> dict[str, list[Condition]]:
    """Return the conditions of each sweep in `selection`, starting with the nominal condition.

    A sweep without levels gets its default levels. Raises `PulsesmithError` for an unknown sweep or an invalid level.
    """
    names = [selection] if isinstance(selection, str) else selection
    levels_by_name = names if isinstance(names, Mapping) else dict.fromkeys(names)
    if "all" in levels_by_name:
        levels_by_name = {**dict.fromkeys(SWEEPS), **levels_by_name}
    conditions = {}
    for name, levels in levels_by_name.items():
        require_choice("--sweep", name, [*SWEEPS, "all"])
        if name != "all":
            sweep_levels = SWEEPS[name].default_levels if levels is None else levels
            conditions[name] = [NOMINAL_CONDITION, *_build_conditions(name, sweep_levels)]
        elif levels is not None:
            raise PulsesmithError(
                f"--sweep all takes no levels, because the sweeps have different units; got {levels!r}"
            )
    return conditions


def _build_conditions(name: str, levels: Sequence[float]) -> list[Condition]:
    """Return the conditions for `levels` of the sweep `name`, in order of increasing degradation."""
    sweep, is_rate_sweep = SWEEPS[name], name == "rate"
    # A subsampling factor of 1 is the nominal condition, which every sweep already has.
    distinct_levels = sorted({float(level) for level in levels if not is_rate_sweep or level != 1})
    if not 1 <= len(distinct_levels) <= _MAX_LEVEL_COUNT:
        raise PulsesmithError(f"--sweep {name} has {len(distinct_levels)} levels; expected 1 to {_MAX_LEVEL_COUNT}")
    min_level, max_level = sweep.level_limits
    for level in distinct_levels:
        if not min_level <= level <= max_level or (is_rate_sweep and level % 1):
            raise PulsesmithError(
                f"--sweep {name} has the level {level:g}; expected {'an integer' if is_rate_sweep else 'a number'} "
                f"from {min_level:g} to {max_level:g} {sweep.unit}"
            )
    if is_rate_sweep:
        return [Condition(int(level)) for level in distinct_levels]
    return [Condition(1, name, level) for level in sorted(distinct_levels, reverse=sweep.unit == "dB")]
