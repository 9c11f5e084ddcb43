"""The HLS emitter of each stage `kind`."""

from collections.abc import Callable, Mapping
from typing import Any

from pulsesmith.codegen.emitters import get_emitter
from pulsesmith.codegen.hls.feature_emitter import AnyFeatureEmitter
from pulsesmith.codegen.hls.stages.decision import MarginEmitter
from pulsesmith.codegen.hls.stages.gates import GatesEmitter
from pulsesmith.codegen.hls.stages.samples import SamplesEmitter
from pulsesmith.codegen.hls.stages.spectrum import SpectrumEmitter
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model

FEATURE_EMITTERS: Mapping[str, Callable[[Any, Model], AnyFeatureEmitter]] = {
    "samples": SamplesEmitter,
    "gates": GatesEmitter,
    "spectrum": SpectrumEmitter,
}
DECISION_EMITTERS: Mapping[str, Callable[[Any, Model], MarginEmitter]] = {
    "margin": MarginEmitter,
}


def create_feature_emitter(model: Model) -> AnyFeatureEmitter:
    """Return the emitter of the feature stage of `model`. Raise `PulsesmithError` if none is registered."""
    return get_emitter(FEATURE_EMITTERS, model.features.kind, "HLS")(model.features, model)


def create_decision_emitter(model: Model) -> MarginEmitter:
    """Return the emitter of the decision stage of `model`. Raise `PulsesmithError` if none is registered."""
    try:
        emitter_class = get_emitter(DECISION_EMITTERS, model.decision.kind, "HLS")
    except PulsesmithError as error:
        raise PulsesmithError(f"{error} (models with dense layers): use the target vhdl") from None
    return emitter_class(model.decision, model)
