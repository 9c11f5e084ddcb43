"""The Typer application. Each command imports its dependencies when it runs, so that `--help` is fast."""

from collections.abc import Callable
from typing import Annotated

import typer

from pulsesmith.cli.commands import (
    analyze,
    calibrate,
    classify,
    compare,
    demo,
    evaluate,
    generate,
    import_qkeras,
    inspect,
    label,
    monitor,
    simulate,
    train,
    trigger,
    upload,
    verify,
)
from pulsesmith.version import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"pulsesmith {VERSION}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """From digitizer recordings to a pulse classifier in firmware, with the same bits on every target."""


# `--help` lists the commands in this order, which follows the workflow.
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "inspect": inspect.inspect,
    "simulate": simulate.simulate,
    "trigger": trigger.trigger,
    "label": label.label,
    "train": train.train,
    "import": import_qkeras.import_,
    "evaluate": evaluate.evaluate,
    "compare": compare.compare,
    "classify": classify.classify,
    "calibrate": calibrate.calibrate,
    "analyze": analyze.analyze,
    "generate": generate.generate,
    "verify": verify.verify,
    "upload": upload.upload,
    "monitor": monitor.monitor,
}
for _name, _command in _COMMANDS.items():
    # Without short_help, Click truncates a long first line.
    app.command(_name, short_help=(_command.__doc__ or "").partition("\n")[0])(_command)
