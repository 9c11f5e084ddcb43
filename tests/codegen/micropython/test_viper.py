"""The source of the viper module."""

import re

import pytest

from pulsesmith.codegen.micropython.package import build_selftest_vectors
from pulsesmith.codegen.micropython.viper import render_viper_module
from pulsesmith.targets.mcu.micropython.target import MICROPYTHON_TARGETS
from tests.support.models import add_front_end, make_fir_model, make_gates_model, make_mlp_model, make_spectrum_model

IDENTITY_OPERATION = re.compile(r"(?:[-+&]|<<|>>)=? 0\b|\*=? [01]\b")
MODELS = {
    "gates": lambda: add_front_end(make_gates_model(widths=(1, 2, 9), baseline=None, polarity="positive")),
    "spectrum": lambda: make_spectrum_model(size=32, baseline=(0, 1)),
    "samples": lambda: make_mlp_model(points=9, baseline=None),
    "fir": lambda: make_fir_model(taps=8, peak_tap_index=0, shift=1),
}


@pytest.mark.parametrize("kind", MODELS)
def test_source_has_no_identity_operations(kind):
    model = MODELS[kind]()
    source = render_viper_module(model, "psd", MICROPYTHON_TARGETS[0], build_selftest_vectors(model))
    assert [line for line in source.splitlines() if IDENTITY_OPERATION.search(line)] == []
