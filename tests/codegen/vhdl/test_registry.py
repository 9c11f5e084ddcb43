"""The lookup of VHDL emitters."""

import pytest

import pulsesmith as ps
from pulsesmith.codegen.vhdl.registry import FEATURE_EMITTERS
from tests.support.models import make_gates_model


def test_stage_without_emitter_is_rejected(tmp_path, monkeypatch):
    monkeypatch.delitem(FEATURE_EMITTERS, "gates")
    with pytest.raises(ps.PulsesmithError, match="VHDL back end does not support the stage 'gates'"):
        ps.generate(make_gates_model(), "vhdl", tmp_path)
