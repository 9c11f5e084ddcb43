"""Monte Carlo spectra of gamma sources. The simulation shares no code with the fitted response."""

import numpy as np

GAIN = 3.0
"""Codes of charge per keV."""
LINES = {"na22": {511: 2.5, 1274.5: 1}, "cs137": {661.7: 1}, "co60": {1173.2: 1, 1332.5: 1}}
ORGANIC = {"absorption": 0, "rescattering": 0.2, "resolution": 0.05}
INORGANIC = {"absorption": 0.12, "rescattering": 0.5, "resolution": 0.025}


def simulate_charges(source, event_count, absorption, rescattering, resolution, seed=0, gain=GAIN):
    """Return the charges of photons that scatter up to four times, on an exponential background."""
    rng, intensities = np.random.default_rng(seed), np.array(list(LINES[source].values()))
    photon_kev = rng.choice(list(LINES[source]), event_count, p=intensities / intensities.sum())
    deposit_kev, is_inside = np.zeros(event_count), np.ones(event_count, bool)
    for _ in range(4):
        is_absorbed = is_inside & (rng.random(event_count) < absorption * (662 / photon_kev) ** 1.5)
        scattered_kev, is_pending = np.where(is_absorbed, 1e-9, photon_kev), is_inside & ~is_absorbed
        while is_pending.any():
            cosines = rng.uniform(-1, 1, event_count)
            ratios = 1 / (1 + photon_kev / 511 * (1 - cosines))
            is_sampled = is_pending & (2 * rng.random(event_count) < ratios**2 * (ratios + 1 / ratios - 1 + cosines**2))
            scattered_kev[is_sampled] = (photon_kev * ratios)[is_sampled]
            is_pending &= ~is_sampled
        deposit_kev += photon_kev - scattered_kev
        photon_kev, is_inside = scattered_kev, is_inside & ~is_absorbed & (rng.random(event_count) < rescattering)
    deposit_kev = np.append(deposit_kev, rng.exponential(150, event_count // 5))
    measured_kev = rng.normal(deposit_kev, resolution * np.sqrt(662 * deposit_kev))
    return np.rint(gain * measured_kev[measured_kev > 40]).astype(int)
