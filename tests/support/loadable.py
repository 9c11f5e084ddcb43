"""One model for each way in which loadable C arranges its parameters."""

from pulsesmith import load
from tests.support.models import (
    ALIGNED_MODELS,
    FIR_SHAPES,
    MLP_SHAPES,
    add_front_end,
    add_restorer,
    make_fir_model,
    make_mlp_model,
)
from tests.support.paths import FIXTURES

LOADABLE_MODELS = {
    "linear-gates": lambda: load(FIXTURES / "format1-front-end.json"),
    "narrow-gates": lambda: load(FIXTURES / "format1-gates.json"),
    "wide-gates": lambda: add_front_end(ALIGNED_MODELS["gates-three"](), saturation=None),
    "spectrum": lambda: load(FIXTURES / "format1-linear.json"),
    "lowest-bins": ALIGNED_MODELS["lowest-bins"],
    "background": lambda: load(FIXTURES / "format1-background.json"),
    "mlp": lambda: load(FIXTURES / "format1-mlp.json"),
    "imported-mlp": lambda: make_mlp_model(**MLP_SHAPES["imported"]),
    "wide-mlp": lambda: make_mlp_model(**MLP_SHAPES["wide"]),
    "fir": lambda: load(FIXTURES / "format1-fir-restorer.json"),
    "wide-fir": lambda: add_restorer(make_fir_model(**FIR_SHAPES["wide"])),
    "fixed-baseline-fir": lambda: make_fir_model(**FIR_SHAPES["fixed-baseline"]),
    "two-class-fir": lambda: add_restorer(make_fir_model(**FIR_SHAPES["two-classes"])),
}
