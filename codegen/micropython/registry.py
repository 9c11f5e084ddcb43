"""The viper emitter of each stage `kind`. The native and user C modules use the emitters of the C back end."""

from collections.abc import Callable, Mapping
from typing import Any

from pulsesmith.codegen.emitters import get_emitter
from pulsesmith.codegen.micropython.stage_emitters import AnyDecisionEmitter, AnyFeatureEmitter
from pulsesmith.codegen.micropython.stages.fir import FirEmitter
from pulsesmith.codegen.micropython.stages.gates import GatesEmitter
from pulsesmith.codegen.micropython.stages.layers import LayersEmitter
from pulsesmith.codegen.micropython.stages.samples import SamplesEmitter
from pulsesmith.codegen.micropython.stages.spectrum import SpectrumEmitter
from pulsesmith.model import Model

FEATURE_EMITTERS: Mapping[str, Callable[[Any, Model], AnyFeatureEmitter]] = {
    "samples": SamplesEmitter,
    "gates": GatesEmitter,
    "spectrum": SpectrumEmitter,
}
DECISION_EMITTERS: Mapping[str, Callable[[Any, Model], AnyDecisionEmitter]] = {
    "margin": LayersEmitter,
    "fir": FirEmitter,
}


def create_feature_emitter(model: Model) -> AnyFeatureEmitter:
    """Return the emitter of the feature stage of `model`. Raise `PulsesmithError` if none is registered."""
    return get_emitter(FEATURE_EMITTERS, model.features.kind, "MicroPython")(model.features, model)


def create_decision_emitter(model: Model) -> AnyDecisionEmitter:
    """Return the emitter of the decision stage of `model`. Raise `PulsesmithError` if none is registered."""
    return get_emitter(DECISION_EMITTERS, model.decision.kind, "MicroPython")(model.decision, model)
