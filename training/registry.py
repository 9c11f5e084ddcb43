"""The model kinds, the recipes, and the function that fits each combination of them.

`--help` reads this module, so each fit function imports its recipe (and with it NumPy) only when it is called.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pulsesmith.training.context import FitResult, TrainingContext


class Recipe(NamedTuple):
    """How one choice of `--recipe` splits and prepares the data."""

    split_ratios: tuple[int, int, int]
    """The relative sizes of the training, validation and held-out sets."""
    is_decimation_summed: bool
    """Whether a point is the sum of its samples, and not only the first of them."""


class Fitter(NamedTuple):
    """The implementation of one model kind under one recipe."""

    fit: Callable[[TrainingContext], FitResult]
    is_torch_required: bool = False


def _fit_shape_model(context: TrainingContext) -> FitResult:
    from pulsesmith.training.recipes.default import fit_shape_model
    from pulsesmith.training.recipes.self_labelled import fit_self_labelled_model

    return fit_self_labelled_model(context) if context.settings.self_label else fit_shape_model(context)


def _fit_paper_spectral(context: TrainingContext) -> FitResult:
    from pulsesmith.training.recipes.paper_spectral import fit_paper_spectral

    return fit_paper_spectral(context)


def _fit_mlp(context: TrainingContext) -> FitResult:
    from pulsesmith.training.recipes.mlp import fit_mlp

    return fit_mlp(context)


def _fit_fir(context: TrainingContext) -> FitResult:
    from pulsesmith.training.recipes.fir import fit_fir

    return fit_fir(context)


RECIPES = {
    "default": Recipe((8, 0, 2), is_decimation_summed=True),
    "paper": Recipe((7, 1, 2), is_decimation_summed=False),
}

MODELS: dict[str, dict[str, Fitter]] = {
    "auto": {"default": Fitter(_fit_shape_model)},
    "gates": {"default": Fitter(_fit_shape_model)},
    "charge-comparison": {"default": Fitter(_fit_shape_model)},
    "fci": {"default": Fitter(_fit_shape_model)},
    "fdpm-linear": {"default": Fitter(_fit_shape_model), "paper": Fitter(_fit_paper_spectral, is_torch_required=True)},
    "fdpm-nonlinear": {
        "default": Fitter(_fit_shape_model),
        "paper": Fitter(_fit_paper_spectral, is_torch_required=True),
    },
    "mlp": {"default": Fitter(_fit_mlp, is_torch_required=True), "paper": Fitter(_fit_mlp)},
    "fir": dict.fromkeys(RECIPES, Fitter(_fit_fir)),
}
"""The fitters by `--model` and `--recipe`. Under the paper recipe, `auto` resolves to another kind before the fit."""
