"""The `train` function. `TrainingOptions` declares its keywords."""

import functools
import inspect
from collections.abc import Callable
from typing import Protocol

from pulsesmith.data.dataset import Data, list_sources
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.errors import prefix_errors, require_torch
from pulsesmith.model import Model
from pulsesmith.training.option_spec import build_keyword_parameters, format_docstring_entries, validate_keywords
from pulsesmith.training.options import TrainingOptions
from pulsesmith.training.preparation.loading import build_trainer
from pulsesmith.training.registry import MODELS


class _TrainFunction[**P](Protocol):
    def __call__(self, data: Data, *args: P.args, **kwargs: P.kwargs) -> Model: ...


def _expand_options[**P](
    options_class: Callable[P, TrainingOptions],
) -> Callable[[Callable[[Data, TrainingOptions], Model]], _TrainFunction[P]]:
    """Return a decorator that replaces a function's second parameter with the keywords of `options_class`.

    Type checkers see them through `P`, and `help` through the signature and the docstring's `{options}` line.
    """

    def wrap_function(function: Callable[[Data, TrainingOptions], Model]) -> _TrainFunction[P]:
        @functools.wraps(function)
        def call_with_options(data: Data, *args: P.args, **kwargs: P.kwargs) -> Model:
            validate_keywords(options_class, kwargs)
            with prefix_errors("cannot train"):
                options = options_class(*args, **kwargs)
            return function(data, options)

        parameters = [inspect.signature(function).parameters["data"], *build_keyword_parameters(options_class)]
        call_with_options.__signature__ = inspect.Signature(parameters, return_annotation=Model)  # type: ignore[attr-defined]
        call_with_options.__annotations__ = {item.name: item.annotation for item in parameters} | {"return": Model}
        entries = format_docstring_entries(options_class)
        call_with_options.__doc__ = (inspect.getdoc(function) or "").replace("    {options}", entries)
        return call_with_options

    return wrap_function


@_expand_options(TrainingOptions)
def train(data: Data, options: TrainingOptions) -> Model:
    """Train a classifier and quantize it.

    Polarity, baseline, window, decimation and the trigger are estimated from the data unless they are specified.

    Args:
        data: A mapping from each class to its recording, array or file; or a labelled recording or file; or a list of
            labelled sources and `(class, source)` pairs. Named classes keep their order, and labels are sorted.
            With `self_label`, a recording, array or file of a mixed run, or a list of them.
        {options}

    Returns:
        The integer model. Its `training` attribute holds the results on held-out events.

    Raises:
        PulsesmithError: An option is invalid or does not apply to the model, the data cannot be read or fitted, or a
            required package is missing.
        TypeError: A keyword is not an option.
    """
    protect_inputs(options.save_network, list_sources(data))
    # Under the paper recipe `auto` has no fitter: it resolves to another kind once the classes are known.
    if (fitter := MODELS[options.model].get(options.recipe)) is None or fitter.is_torch_required:
        require_torch(f"training the model {options.model}")
    return build_trainer(data, options).run()
