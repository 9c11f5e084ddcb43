"""The plot of a calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pulsesmith.analysis.calibration.line_fit import CalibrationFit
from pulsesmith.analysis.calibration.spectrum_fit import SpectrumFit


def plot_calibration(spectra: Sequence[SpectrumFit], fit: CalibrationFit) -> Figure:
    """Return a panel for each of `spectra` with its fitted curve, and one with the residuals of the line `fit`."""
    figure = Figure(figsize=(10, 3.2 * len(spectra) + 2.2), layout="constrained")
    *panels, residual_axes = figure.subplots(len(spectra) + 1, height_ratios=[3] * len(spectra) + [2])
    for axes, spectrum in zip(panels, spectra, strict=True):
        _plot_spectrum(axes, spectrum)
    energies, residuals, errors = np.array(
        [(point.energy_kevee, point.residual_kevee, point.charge_error * fit.kevee_per_charge) for point in fit.points]
    ).T
    residual_axes.errorbar(energies, residuals, errors, fmt="o", capsize=3)
    residual_axes.axhline(0, color="gray", linewidth=1)
    residual_axes.set(xlabel="Energy (keVee)", ylabel="Residual (keVee)", xlim=(0, 1.2 * energies.max()))
    residual_axes.set_title(f"Energy = {fit.kevee_per_charge:.4g} * charge {fit.offset_kevee:+z.1f} keVee")
    return figure


def _plot_spectrum(axes: Axes, spectrum: SpectrumFit) -> None:
    edges, counts = spectrum.spectrum
    densities = counts / np.diff(edges)
    axes.stairs(densities, edges, baseline=None, label="measured")
    for index, curve in enumerate(spectrum.curves):
        centres = (curve.edges[1:] + curve.edges[:-1]) / 2
        axes.plot(centres, curve.counts / np.diff(curve.edges), color="C1", label=None if index else "fit")
    for feature in spectrum.features:
        axes.axvline(
            feature.charge, color="black", linestyle=":", label=f"{feature.energy_kevee:.0f} keVee {feature.kind}"
        )
    axes.set(xlabel="Charge (ADC codes)", ylabel="Events per code", yscale="log")
    axes.set(xlim=(0, 1.15 * spectrum.curves[-1].edges[-1]), ylim=(densities.max() / 2000, 1.5 * densities.max()))
    axes.set_title(f"{spectrum.source.title}: reduced chi-square {spectrum.reduced_chi_square:.2f}")
    axes.legend()
