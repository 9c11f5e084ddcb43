"""The pulses and the model that benchmarks and tests share."""

import numpy as np

import pulsesmith as ps
from pulsesmith.model import Adc, Floats, Records
from pulsesmith.simulation.stream import build_stream
from tests.support.paths import DATA

SPECTRAL = ("fdpm-linear", "fdpm-nonlinear")


def make_exponential_pulses(heights: Floats, decay: float, noise: float = 1, seed: int = 0, bits: int = 12) -> Records:
    """Return negative pulses in 256 samples, beginning at sample 24 on a baseline near the top of an unsigned ADC."""
    rng, time = np.random.default_rng(seed), np.arange(256) - 24
    pulses = np.reshape(heights, (-1, 1)) * np.where(time < 0, 0, np.exp(-np.abs(time) / decay))
    level = 0.94 * 2**bits + rng.uniform(0, 1, (len(pulses), 1))
    codes = np.rint(level - pulses + noise * rng.standard_normal(pulses.shape))
    records: Records = np.clip(codes, 0, 2**bits - 1).astype(np.uint16)
    return records


def make_two_classes(event_count: int, seed: int = 0, bits: int = 12) -> dict[str, Records]:
    """Return pulses of two decay times, with heights from 30 to 3,500 on a 12-bit scale."""
    heights = np.exp(np.random.default_rng(seed).uniform(np.log(30), np.log(3500), event_count // 2)) * 2.0 ** (
        bits - 12
    )
    return {
        name: make_exponential_pulses(heights, decay, 1, seed + decay, bits)
        for name, decay in (("fast", 10), ("slow", 14))
    }


def train_reference_model(kind: str = "fdpm-linear", bits: int = 12) -> ps.Model:
    """Train 256 samples, a baseline of 16 and all 129 bins of a 256-point FFT with the recipe of Ai et al."""
    return ps.train(make_two_classes(4000, bits=bits), model=kind, recipe="paper", sample_rate="250MHz", adc_bits=bits)


def read_clyc() -> ps.Recording:
    """Read the 200 real, labelled CLYC pulses."""
    return ps.read(DATA / "clyc" / "clyc200.csv", sample_rate="100MHz", adc_bits=10)


def read_ej309() -> dict[str, ps.Recording]:
    """Read the two real EJ-309 runs, each as a class."""
    return {run: ps.read(DATA / "ej309" / f"{run}.npy", sample_rate="250MHz", adc_bits=12) for run in ("Na22", "AmBe")}


def read_mute() -> ps.Recording:
    """Read the 10,000 real, unlabelled water Cherenkov pulses."""
    return ps.read(DATA / "water-cherenkov" / "mute.npy", sample_rate="40MHz", adc_bits=10)


def make_live_stream(pulses: ps.Recording, rate: float, samples: int, rng: np.random.Generator) -> tuple[Records, int]:
    """Return a drifting stream with `rate` of the EJ-309 `pulses` per sample, and its pulse count."""
    pulse_records = pulses.records[rng.integers(0, len(pulses), rng.poisson(rate * samples))]
    codes = build_stream(pulse_records, 88, Adc(bits=12, signed=False), samples, rng)
    drift = np.rint(3 * np.sin(np.linspace(0, 2 * np.pi, samples, dtype=np.float32))).astype(codes.dtype)
    return np.where(codes, np.maximum(codes + drift, 0), 0), len(pulse_records)
