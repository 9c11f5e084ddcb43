"""Training, quantization and firmware verification on measured pulses."""

import json
from functools import cache

import pytest

import pulsesmith as ps
from pulsesmith.training.registry import RECIPES
from tests.support.workloads import SPECTRAL, read_clyc, read_ej309


def test_recording_trains_and_verifies_on_cortex_m4(data, arm, cli):
    file = data / "clyc" / "clyc200.csv"
    train_result = cli(
        "train --label-column label --sample-rate 100MHz --adc-bits 10 --model fdpm-linear -o m.json", file
    )
    assert train_result.status == 0
    assert "Polarity:    negative" in train_result.out
    assert cli("generate m.json --target cortex-m4 -o firmware").status == 0
    verify_result = cli("verify firmware --json", file)
    report = json.loads(verify_result.out)
    assert (verify_result.status, report["bit_exact"], report["mismatches"], report["given_events"]) == (
        0,
        True,
        0,
        200,
    )
    assert "QEMU" in report["ran_on"]
    assert report["cost"]["instructions"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", SPECTRAL)
def test_clyc_cross_validation_error_count_is_below_5(data, kind, recipe):
    provenance = ps.train(
        read_clyc(), model=kind, recipe=recipe, folds=5, epochs=None if recipe == "paper" else 8
    ).training
    assert provenance.cross_validation.events == 200
    assert provenance.cross_validation.errors <= 4
    assert provenance.changed_decisions == 0


@cache
def train_on_ej309(kind, recipe):
    return ps.train(read_ej309(), model=kind, recipe=recipe)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", SPECTRAL)
def test_ej309_firmware_is_bit_exact_and_quantization_changes_few_labels(data, kind, recipe, target, tmp_path):
    runs, model = read_ej309(), train_on_ej309(kind, recipe)
    assert model.training.events == 32_688
    assert model.training.changed_decisions <= 32
    assert ps.verify(ps.generate(model, target, tmp_path), *runs.values())
