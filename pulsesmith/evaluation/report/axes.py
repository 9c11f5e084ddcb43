"""Axes, colours and error bars that the report's figures have in common."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from pulsesmith.evaluation.formatting import format_energy
from pulsesmith.evaluation.report.events import LabelledEvents
from pulsesmith.evaluation.report.report_data import Proportion
from pulsesmith.model import Floats


def get_class_color(label: int) -> str:
    """Return the matplotlib colour of the class `label`."""
    return f"C{label % 10}"


def compute_time_axis(events: LabelledEvents, sample_indices: ArrayLike) -> tuple[Floats, str]:
    """Return the times of `sample_indices` at the sample rate of `events`, and an axis title with their unit."""
    times_ns = np.asarray(sample_indices) * 1e9 / events.model.input.sample_rate_hz
    return (times_ns / 1000, "time (µs)") if np.abs(times_ns).max() > 3000 else (times_ns, "time (ns)")


def compute_energy_limits(events: LabelledEvents) -> tuple[float, float]:
    """Return the limits of a logarithmic energy axis for `events`."""
    positive_energies = events.energies[events.energies > 0]
    min_energy, max_energy = np.quantile(positive_energies, [0.002, 1]) if len(positive_energies) else (1, 1)
    return float(min_energy / 1.15), float(max_energy * 1.15)


def clip_energies(events: LabelledEvents) -> Floats:
    """Return the energies of `events`, raised to the lower limit of the energy axis where they are below it."""
    return np.asarray(events.energies.clip(1.02 * compute_energy_limits(events)[0]))


def configure_energy_axis(events: LabelledEvents, axes: Axes, is_narrow: bool = False) -> None:
    """Make the x axis of `axes` a logarithmic energy axis for `events`, with fewer ticks if it `is_narrow`."""
    min_energy, max_energy = compute_energy_limits(events)
    axes.set(xscale="log", xlim=(min_energy, max_energy), xlabel=events.energy_title)
    decade_count = np.log10(max_energy / min_energy) * (2 if is_narrow else 1)
    locator: Locator
    if max_energy < 4 * min_energy:
        locator = MaxNLocator(4)
    else:
        locator = LogLocator(subs=(1, 2, 5) if decade_count < 2.5 else (1, 3) if decade_count < 4 else (1,))
    axes.xaxis.set(
        major_locator=locator, major_formatter=lambda value, _: format_energy(value), minor_formatter=NullFormatter()
    )


def plot_proportions(
    axes: Axes, x_values: Floats, proportions: Sequence[Proportion], is_logarithmic: bool = False
) -> None:
    """Plot `proportions` against `x_values` on `axes`, as percentages with error bars.

    If the y axis `is_logarithmic`, a count of 0 is drawn as a triangle at its upper limit.
    """
    rows = [(proportion.value, *proportion.interval) for proportion in proportions]
    values, lower_limits, upper_limits = 100 * np.array(rows, float).reshape(-1, 3).T
    has_value, is_upper_limit = np.isfinite(values), (values == 0) & is_logarithmic
    has_error_bar = has_value & ~is_upper_limit
    errors = np.array([values - lower_limits, upper_limits - values])[:, has_error_bar]
    axes.errorbar(
        x_values[has_error_bar], values[has_error_bar], errors, fmt="o", markersize=4, linewidth=1, color="black"
    )
    if is_logarithmic and has_value.any():
        axes.plot(x_values[is_upper_limit], upper_limits[is_upper_limit], "v", markerfacecolor="white", color="black")
        axes.set_yscale("log")
        limits = np.array([lower_limits, upper_limits])[:, has_value].clip(upper_limits.min() / 10)
        locator = LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(limits)) < 2.5 else (1,))
        axes.yaxis.set(major_locator=locator, major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.grid(color="0.92")


def add_placeholder_text(axes: Axes, text: str) -> None:
    """Write `text` in the centre of `axes`, which has no data."""
    axes.text(0.5, 0.5, text, ha="center", color="grey", transform=axes.transAxes)
