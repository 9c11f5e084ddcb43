"""The `train` command. `TrainingOptions` declares its options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli import options
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import make_output_option
from pulsesmith.cli.output.progress import show_training_progress
from pulsesmith.cli.output.training import format_training_report
from pulsesmith.training.option_spec import DeclaredOption, list_options
from pulsesmith.training.options import TrainingOptions


class _Parser(NamedTuple):
    """The type in which Typer delivers an option, and the function from its flag and that value to its keyword."""

    argument_type: Any
    parse: Callable[[str, Any], Any] = lambda _flag, value: value


_PARSERS = {
    "span": _Parser(str | None, options.parse_span),
    "integers": _Parser(str | None, options.parse_integers),
    "names": _Parser(list[str] | None),
    "class_windows": _Parser(list[str] | None, options.parse_class_windows),
    "calibration_points": _Parser(list[str] | None, lambda _flag, texts: options.parse_calibration_points(texts)),
    "path": _Parser(Path | None),
    "text": _Parser(str | None),
}
_FLAG_OPTIONS = [option for option in list_options(TrainingOptions) if option.spec.has_flag]


def _get_parser(option: DeclaredOption) -> _Parser:
    return _PARSERS[option.spec.parser] if option.spec.parser else _Parser(option.value_type)


def _build_parameter(option: DeclaredOption) -> inspect.Parameter:
    # Naming the flag of a switch that is off by default keeps Typer from adding a --no- form.
    flags = [option.flag] if option.default is False else []
    typer_option = Option(*flags, metavar=option.spec.metavar, help=option.description)
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if option.default == () else option.default,
        annotation=Annotated[_get_parser(option).argument_type, typer_option],
    )


def _add_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace `**arguments` in the signature of `command` with the training options."""
    *parameters, _ = inspect.signature(command).parameters.values()
    command.__signature__ = inspect.Signature([*parameters, *map(_build_parameter, _FLAG_OPTIONS)])  # type: ignore[attr-defined]
    return command


@add_file_options
@_add_training_options
def train(
    read: Reader,
    data: Annotated[
        list[str],
        Argument(metavar="DATA...", help="CLASS=FILE for each class, labelled files, or a run to --self-label."),
    ],
    output: Annotated[Path, make_output_option("FILE", "The model file to write.")],
    **arguments: Any,
) -> None:
    """Train a classifier and quantize it.

    Polarity, baseline, window, decimation and the trigger are estimated from the data unless they are specified.
    """
    from pulsesmith.data import Run
    from pulsesmith.data.dataset import sample_sources
    from pulsesmith.data.output_guard import protect_inputs
    from pulsesmith.model.serialization import MODEL_FILE

    class_files = [options.parse_class_argument(argument) for argument in data]
    protect_inputs(output, [*(file for _, file in class_files), *filter(None, [arguments["like"]])])
    MODEL_FILE.validate_path(output, arguments["force"])
    keywords = {option.name: _get_parser(option).parse(option.flag, arguments[option.name]) for option in _FLAG_OPTIONS}
    keywords["record_length"] = read.options["record_length"] if read.options["stream"] else None
    with show_read_progress() as read_progress:
        runs = [(name, Run(file, progress=read_progress, **read.options)) for name, file in class_files]
        by_label = not (keywords["tof_window"] or keywords["self_label"])
        recordings = sample_sources(runs, keywords["max_events"], keywords["seed"], by_label=by_label)
    with show_training_progress() as progress:
        model = ps.train(recordings, progress=progress, **keywords)
    model.save(output, force=keywords["force"])
    print(format_training_report(model), f"Wrote {output} (model {model.hash})", sep="\n")
