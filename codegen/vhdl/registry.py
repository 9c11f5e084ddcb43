"""The VHDL emitter of each stage, by the stage's `kind`."""

from typing import Any

from pulsesmith.codegen.emitters import get_emitter
from pulsesmith.codegen.vhdl.classifier.emitter import ClassifierEmitter
from pulsesmith.codegen.vhdl.decision_emitter import DecisionEmitter
from pulsesmith.codegen.vhdl.features.emitter import FeatureEmitter
from pulsesmith.codegen.vhdl.features.gates import GatesEmitter
from pulsesmith.codegen.vhdl.features.samples import SamplesEmitter
from pulsesmith.codegen.vhdl.features.spectrum import SpectrumEmitter
from pulsesmith.codegen.vhdl.fir.emitter import FirEmitter
from pulsesmith.model import Model

FEATURE_EMITTERS: dict[str, type[FeatureEmitter[Any]]] = {
    "samples": SamplesEmitter,
    "gates": GatesEmitter,
    "spectrum": SpectrumEmitter,
}
DECISION_EMITTERS: dict[str, type[DecisionEmitter[Any]]] = {
    "margin": ClassifierEmitter,
    "fir": FirEmitter,
}


def create_feature_emitter(model: Model, samples_per_clock: int = 1, is_loadable: bool = False) -> FeatureEmitter[Any]:
    """Return the emitter of the feature stage of `model`, or raise `PulsesmithError` if its kind has none."""
    return get_emitter(FEATURE_EMITTERS, model.features.kind, "VHDL")(
        model, model.features, samples_per_clock, is_loadable
    )


def create_decision_emitter(
    model: Model, samples_per_clock: int = 1, is_loadable: bool = False
) -> DecisionEmitter[Any]:
    """Return the emitter of the core of `model`, or raise `PulsesmithError` if one of its stages has none."""
    emitter_type = get_emitter(DECISION_EMITTERS, model.decision.kind, "VHDL")
    return emitter_type(
        model, model.decision, create_feature_emitter(model, samples_per_clock, is_loadable), is_loadable
    )
