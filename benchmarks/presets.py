"""The simulator's presets against the real pulses that they were fitted to: figures, and docs/presets.png."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

import pulsesmith as ps
from tests.support.paths import ROOT
from tests.support.presets import CLYC, EJ309, Comparison, Preset, compare_with_real_pulses

_COLOURS = {"gamma": "C0", "neutron": "C1"}


def _draw_preset(row: list[Axes], preset: Preset, comparisons: dict[str, Comparison]) -> None:
    shapes, noises, bands, spectra = row
    times = np.array(preset.window) * preset.sample_ns
    heights = np.concatenate([comparison.real.heights for comparison in comparisons.values()])
    bins = np.geomspace(heights.min(), heights.max(), round(len(heights) ** 0.4) + 20)
    for name, comparison in comparisons.items():
        colour, slice_centres = _COLOURS[name], np.sqrt(comparison.edges[1:] * comparison.edges[:-1])
        real_style: dict[str, Any] = {"color": colour, "linewidth": 4, "alpha": 0.35, "label": f"{name}, real"}
        simulated_style: dict[str, Any] = {"color": colour, "linewidth": 1, "label": f"{name}, simulated"}
        for pulses, style in ((comparison.real, real_style), (comparison.simulated, simulated_style)):
            shapes.plot(times, pulses.shape, **style)
            noises.plot(times.reshape(-1, preset.noise_step).mean(axis=1), pulses.noise, **style)
            bands.plot(slice_centres, pulses.compute_band(comparison.edges).T, **style)
            spectra.stairs(np.histogram(pulses.heights, bins)[0] / len(pulses.heights), bins, **style)
    time = "time from the peak (ns)" if preset.is_peak_aligned else "time (ns)"
    shapes.set(title="Mean pulse", xlabel=time, ylabel="fraction of the height", yscale="log", ylim=(2e-3, 1.3))
    noises.set(title="Scatter about the mean pulse", xlabel=time, ylabel="rms (codes)", yscale="log")
    bands.set(title="Tail / total: 16%, median, 84%", xlabel="charge (codes)", xscale="log")
    spectra.set(title="Spectrum", xlabel="height (codes)", ylabel="fraction of the class", xscale="log")
    for axis in (noises.yaxis, bands.xaxis, spectra.xaxis):
        axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    shapes.legend()


def main(output_path: Path) -> None:
    """Print the table, and write the plots to `output_path`."""
    figure = Figure(figsize=(15, 7.6), layout="constrained")
    grid = figure.add_gridspec(2)
    print("| Preset | Class | Mean pulse, rms | Noise ratio | Tail/total, worst | Band width ratio | Spectrum, KS |")
    print("|---|---|---|---|---|---|---|")
    for subfigure, preset in zip(map(figure.add_subfigure, (grid[0], grid[1])), (CLYC, EJ309), strict=True):
        comparisons = compare_with_real_pulses(preset, ps.simulate(preset.name, preset.event_count))
        subfigure.suptitle(f"{preset.name} against recordings by {preset.attribution}", fontweight="bold")
        _draw_preset(subfigure.subplots(1, 4), preset, comparisons)
        for name, comparison in comparisons.items():
            shape, noise, tail, width, spectrum = comparison.compute_discrepancy()
            ratios = ["{:.2f} to {:.2f}".format(*ratio) for ratio in (noise, width)]
            print(f"| {preset.name} | {name} | {shape:.2%} | {ratios[0]} | {tail:.4f} | {ratios[1]} | {spectrum:.3f} |")
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs" / "presets.png")
