"""Rendering of the viper module."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from pulsesmith.codegen.micropython.interface import build_module_context
from pulsesmith.codegen.micropython.registry import create_decision_emitter, create_feature_emitter
from pulsesmith.codegen.micropython.stage_emitters import AnyDecisionEmitter, AnyFeatureEmitter
from pulsesmith.codegen.micropython.tables import SIGN_OFFSET, format_bytes_lines
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import Model

type SelftestVector = tuple[list[int], tuple[int, ...]]
"""A record and its expected result."""


class Workspace(NamedTuple):
    """The layout of the memory of one classification: single words, followed by arrays."""

    fields: tuple[str, ...]
    byte_offsets: dict[str, int]
    word_count: int


def render_viper_module(model: Model, name: str, target: object, test_vectors: Sequence[SelftestVector]) -> str:
    """Return the source of the viper module.

    Args:
        model: The model to implement.
        name: The name of the module.
        target: The target that the banner names.
        test_vectors: The cases of `selftest()`.

    Raises:
        PulsesmithError: A stage has no viper emitter.
    """
    features, decision = create_feature_emitter(model), create_decision_emitter(model)
    baseline = model.conditioning.baseline
    context = build_module_context(model, name, is_viper=True) | {
        "target": target,
        "conditioning": model.conditioning,
        "window": model.conditioning.window,
        "features": features,
        "decision": decision,
        "sample_offset": SIGN_OFFSET * model.input.adc.signed,
        "baseline_bits": baseline.length.bit_length() - 1 if baseline else 0,
        "workspace": _plan_workspace(model, features, decision),
        "tables": features.build_tables() | decision.build_tables(features),
        "test_vectors": [(format_bytes_lines(record, "H"), result) for record, result in test_vectors],
    }
    return render_template("micropython/module.py.j2", context)


def _plan_workspace(model: Model, features: AnyFeatureEmitter, decision: AnyDecisionEmitter) -> Workspace:
    fields, window = ("BUSY", *decision.workspace_fields), model.conditioning.window
    array_lengths = decision.workspace_arrays | features.workspace_arrays
    if window.decimation > 1:
        array_lengths["POINTS"] = window.points
    *start_indices, word_count = accumulate(array_lengths.values(), initial=len(fields))
    byte_offsets = {array: 4 * index for array, index in zip(array_lengths, start_indices, strict=True)}
    return Workspace(fields, byte_offsets, word_count)
