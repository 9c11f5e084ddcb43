"""The C emitter of each kind of stage."""

from typing import Any

from pulsesmith.codegen.c.emitter import FeatureEmitter, PipelineEmitter
from pulsesmith.codegen.c.kernel import Kernel
from pulsesmith.codegen.c.stages.dense_pipeline import DensePipelineEmitter
from pulsesmith.codegen.c.stages.fir_pipeline import FirPipelineEmitter
from pulsesmith.codegen.c.stages.gates import GatesEmitter
from pulsesmith.codegen.c.stages.samples import SamplesEmitter
from pulsesmith.codegen.c.stages.spectrum import SpectrumEmitter
from pulsesmith.codegen.emitters import get_emitter
from pulsesmith.model import Model

FEATURE_EMITTERS: dict[str, type[FeatureEmitter[Any]]] = {
    "gates": GatesEmitter,
    "samples": SamplesEmitter,
    "spectrum": SpectrumEmitter,
}
PIPELINE_EMITTERS: dict[str, type[PipelineEmitter]] = {
    "fir": FirPipelineEmitter,
    "margin": DensePipelineEmitter,
}


def create_feature_emitter(model: Model, kernel: Kernel) -> FeatureEmitter[Any]:
    """Return the emitter of `model.features` for `kernel`. Raise `PulsesmithError` if its kind has none."""
    return get_emitter(FEATURE_EMITTERS, model.features.kind, "C")(model, kernel)


def create_pipeline_emitter(model: Model) -> PipelineEmitter:
    """Return the emitter of `model.decision`. Raise `PulsesmithError` if its kind has none."""
    return get_emitter(PIPELINE_EMITTERS, model.decision.kind, "C")(model)
