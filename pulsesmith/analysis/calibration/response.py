"""The components of a scintillator's spectrum for one gamma line, broadened by the detector's resolution."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from pulsesmith.analysis.calibration.gamma_sources import ELECTRON_MASS_KEV, compute_compton_edge
from pulsesmith.model import Floats

# Resolutions are Gaussian sigmas divided by this energy, at this energy. Sigma grows with the energy's square root.
REFERENCE_KEV = 661.7
_GRID_POINT_COUNT = 128
# The limits of the fraction of events with more than one scattering. A fit mixes the two continua.
_MULTIPLE_FRACTIONS = np.array([0.05, 0.4])
# The weight of triple scattering relative to double scattering. The fitted edge hardly depends on it.
_TRIPLE_SCATTERING_WEIGHT = 0.3


def compute_sigma(energy_kev: Floats | float, resolution: float) -> Floats:
    """Return the Gaussian sigma in keV at `energy_kev`, for a `resolution` at `REFERENCE_KEV`."""
    return np.asarray(resolution * np.sqrt(REFERENCE_KEV * energy_kev))


def compute_compton_response(line_kev: float, resolution: float, bin_edges_kev: Floats) -> Floats:
    """Return the Compton continuum in the bins `bin_edges_kev`, in one column for each of `_MULTIPLE_FRACTIONS`.

    `line_kev` is the gamma's energy, and `resolution` is as for `compute_sigma`.
    """
    columns = []
    for energies, probabilities in _compute_deposits(line_kev):
        # The second term smooths between the grid points when the resolution is very good.
        sigmas = np.hypot(compute_sigma(energies, resolution), (energies[1] - energies[0]) / 2)
        columns.append(np.diff(ndtr((bin_edges_kev[:, None] - energies) / sigmas) @ probabilities))
    return np.asarray(np.column_stack(columns).clip(0) @ np.array([1 - _MULTIPLE_FRACTIONS, _MULTIPLE_FRACTIONS]))


def compute_peak_response(line_kev: float, resolution: float, bin_edges_kev: Floats) -> Floats:
    """Return a column for the photopeak of `line_kev` in the bins `bin_edges_kev`, and one for the step below it.

    `resolution` is as for `compute_sigma`. The step represents the gammas that deposit nearly all of their energy.
    """
    cumulative = ndtr((bin_edges_kev - line_kev) / compute_sigma(line_kev, resolution))
    step = (1 - (cumulative[1:] + cumulative[:-1]) / 2) * np.diff(bin_edges_kev) / line_kev
    return np.column_stack([np.diff(cumulative), step]).clip(0)


@cache
def _compute_deposits(line_kev: float) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """Return the deposited energies and their probabilities, for single and for multiple Compton scattering."""
    fractions = (np.arange(_GRID_POINT_COUNT) + 0.5) / _GRID_POINT_COUNT

    def scatter_photons(photon_kev: Floats) -> tuple[Floats, Floats]:
        """Return the electron energies of each photon, and their Klein-Nishina probabilities."""
        electron_kev = np.vectorize(compute_compton_edge)(photon_kev)[:, None] * fractions
        fraction, alpha = electron_kev / photon_kev[:, None], photon_kev[:, None] / ELECTRON_MASS_KEV
        ratio = fraction / (1 - fraction)
        cross_section = 2 + (ratio / alpha) ** 2 + ratio * (fraction - 2 / alpha)
        return electron_kev, cross_section / cross_section.sum(axis=1, keepdims=True)

    def add_scattering(deposit_kev: Floats, probabilities: Floats) -> Floats:
        electron_kev, transitions = scatter_photons(line_kev - deposit_kev)
        totals, weights = deposit_kev[:, None] + electron_kev, probabilities[:, None] * transitions
        return np.histogram(totals, _GRID_POINT_COUNT, (0, line_kev), weights=weights)[0]

    [single_kev], [single_scatter_weights] = scatter_photons(np.array([line_kev]))
    grid_kev, double_scatter_weights = line_kev * fractions, add_scattering(single_kev, single_scatter_weights)
    multiple = double_scatter_weights + _TRIPLE_SCATTERING_WEIGHT * add_scattering(grid_kev, double_scatter_weights)
    return (single_kev, single_scatter_weights), (grid_kev, multiple / multiple.sum())
