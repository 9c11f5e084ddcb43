"""Statistics that compare the simulator's presets with the real pulses that they were fitted to."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import ks_2samp

import pulsesmith as ps
from pulsesmith.model import Floats, Records
from tests.support.paths import DATA
from tests.support.workloads import read_clyc

CLASSES = ("gamma", "neutron")
_BASELINE_LENGTH = 64  # samples of baseline


@dataclass(frozen=True)
class Preset:
    """How to analyse a detector's pulses. Indices refer to the window."""

    name: str
    attribution: str
    event_count: int
    sample_ns: float
    window: range
    is_peak_aligned: bool
    """Whether the window is relative to the highest sample."""
    tail_start: int
    noise_step: int
    """The number of samples over which the noise is averaged."""
    slice_count: int
    """The number of equally populated charge slices."""


CLYC = Preset(
    "clyc",
    "I. R. Morales et al.; 100 + 100 pulses, all used in the fit",
    4000,
    10,
    range(100, 2020),
    False,
    400,
    120,
    2,
)
EJ309 = Preset(
    "ej309",
    "Z. Hartwig (MIT); events not used in the fit; the neutrons are a cut",
    60_000,
    4,
    range(-5, 40),
    True,
    11,
    3,
    8,
)


class PulseStatistics:
    """The statistics of one class."""

    def __init__(self, records: Records, preset: Preset) -> None:
        pulses = records[:, :_BASELINE_LENGTH].mean(axis=1, keepdims=True) - records
        self.heights = pulses.max(axis=1)
        starts = pulses.argmax(axis=1) * preset.is_peak_aligned
        sample_indices = np.add.outer(starts, preset.window).clip(0, records.shape[1] - 1)
        windows = np.take_along_axis(pulses, sample_indices, axis=1)
        self.charges = windows.sum(axis=1)
        self.tail_fractions = windows[:, preset.tail_start :].sum(axis=1) / self.charges
        self._windows, self._step = windows, preset.noise_step

    @property
    def shape(self) -> Floats:
        """The mean pulse, with a height of 1."""
        total = self._windows.sum(axis=0)
        return np.asarray(total / total.max())

    @property
    def noise(self) -> Floats:
        """The rms about the mean pulse, scaled to each one's charge, without the highest 1% (pile-up)."""
        residuals = self._windows - np.outer(self.charges, self.shape / self.shape.sum())
        powers = np.sort((residuals**2).reshape(len(residuals), -1, self._step).mean(axis=2), axis=0)
        return np.asarray(np.sqrt(powers[: len(powers) * 99 // 100].mean(axis=0)))

    def compute_band(self, edges: Floats) -> Floats:
        """Return the 16th, 50th and 84th percentile of tail over total, in each charge slice between `edges`."""
        slice_indices = np.digitize(self.charges, edges)
        return np.array(
            [np.percentile(self.tail_fractions[slice_indices == k], (16, 50, 84)) for k in range(1, len(edges))]
        ).T


class Discrepancy(NamedTuple):
    """The difference between simulated and real pulses. Ratios are simulated over real, as minimum and maximum."""

    shape: float
    """The rms difference of the mean pulses, as a fraction of the height."""
    noise: tuple[float, float]
    tail: float
    """The largest difference of a slice's median tail over total."""
    width: tuple[float, float]
    spectrum: float
    """The Kolmogorov-Smirnov distance of the heights."""


@dataclass(frozen=True)
class Comparison:
    """One class, real and simulated."""

    real: PulseStatistics
    simulated: PulseStatistics
    edges: Floats

    def compute_discrepancy(self) -> Discrepancy:
        """Return the discrepancy of the simulated pulses."""
        real, simulated = self.real, self.simulated
        (low, median, high), (real_low, real_median, real_high) = (
            simulated.compute_band(self.edges),
            real.compute_band(self.edges),
        )
        noise, width = simulated.noise / real.noise, (high - low) / (real_high - real_low)
        return Discrepancy(
            float(np.sqrt(np.mean((simulated.shape - real.shape) ** 2))),
            (noise.min(), noise.max()),
            np.abs(median - real_median).max(),
            (width.min(), width.max()),
            ks_2samp(simulated.heights, real.heights, method="asymp").statistic,
        )


def select_neutron_band(records: Records) -> Records:
    """Return the EJ-309 `records` above the valley in tail over total. The bands overlap below a charge of 250."""
    pulses = PulseStatistics(records, EJ309)
    valley = np.interp(np.log(pulses.charges.clip(1)), np.log([300, 10_000]), [0.19, 0.125])
    return np.compress((pulses.tail_fractions > valley) & (records.min(axis=1) > 0), records, axis=0)


def read_real_records(preset: Preset) -> dict[str, Records]:
    """Return the real records of `preset` by class. For EJ-309 these are the odd events; the fit used the even."""
    if preset is CLYC:
        run = read_clyc()
        return {name: run.records[run.labels == name] for name in CLASSES}
    gammas, mixed_records = (ps.read(DATA / "ej309" / name).records[1::2] for name in ("Na22.npy", "AmBe.npy"))
    return {"gamma": gammas, "neutron": select_neutron_band(mixed_records)}


def compare_with_real_pulses(preset: Preset, simulated: ps.Recording) -> dict[str, Comparison]:
    """Compare `simulated` with the real pulses of `preset`, and return the result by class.

    Where a cut selects the real neutrons, the same cut is applied to the simulated ones.
    """
    comparisons = {}
    for name, records in read_real_records(preset).items():
        simulated_records = simulated.records[simulated.labels == name]
        real = PulseStatistics(records, preset)
        edges = np.percentile(real.charges, np.linspace(1, 99, preset.slice_count + 1))
        comparisons[name] = Comparison(
            real,
            PulseStatistics(
                select_neutron_band(simulated_records) if (preset, name) == (EJ309, "neutron") else simulated_records,
                preset,
            ),
            edges,
        )
    return comparisons
