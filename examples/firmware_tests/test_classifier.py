"""Tests that the C in firmware/ implements model.json. Put this file next to both, with some recorded pulses."""

from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps

PROJECT_DIRECTORY = Path(__file__).parent
FIRMWARE_DIRECTORY, TARGET = PROJECT_DIRECTORY / "firmware", "cortex-m4"
FLAGS = ["-std=c99", "-Os", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
RECORD_SOURCES = {
    "recorded": lambda model: ps.read(PROJECT_DIRECTORY / "pulses.npz"),
    "worst": ps.worst_cases,
    "random": lambda model: ps.random_records(model, 10_000, seed=1),
}


@pytest.fixture(scope="module")
def model():
    return ps.load(PROJECT_DIRECTORY / "model.json")


@pytest.fixture(scope="module")
def firmware():
    """The portable code, built for the host. `ps.verify(FIRMWARE_DIRECTORY)` runs the packed code in QEMU."""
    return ps.compile(FIRMWARE_DIRECTORY, flags=FLAGS)


def test_hash_matches_model(model):
    assert f'#define PSD_MODEL_HASH "{model.hash}"' in (FIRMWARE_DIRECTORY / "psd.h").read_text("utf-8").splitlines()


def test_sources_match_regenerated_code(model, tmp_path):
    regenerated_directory = ps.generate(model, TARGET, tmp_path)
    for name in ("psd.h", "psd.c"):
        assert (FIRMWARE_DIRECTORY / name).read_text("utf-8").splitlines() == (regenerated_directory / name).read_text(
            "utf-8"
        ).splitlines()


def test_selftest_passes(firmware):
    assert firmware.selftest() == 0


@pytest.mark.parametrize("kind", RECORD_SOURCES)
def test_results_match_reference(kind, model, firmware):
    records = RECORD_SOURCES[kind](model)
    np.testing.assert_array_equal(firmware(records), model.reference(records))
