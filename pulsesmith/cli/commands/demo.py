"""The command `demo`."""

from pathlib import Path
from typing import Annotated

import typer

import pulsesmith as ps
from pulsesmith.cli.options import Force, make_output_option
from pulsesmith.cli.output.progress import show_training_progress
from pulsesmith.cli.output.training import format_training_report
from pulsesmith.cli.output.verification import format_verification_report


def demo(
    output: Annotated[Path, make_output_option("DIR", "The output directory.")] = Path("pulsesmith-demo"),
    force: Force = False,
) -> None:
    """Run the complete workflow on simulated pulses."""
    with show_training_progress() as progress:
        result = ps.demo(output, force=force, progress=progress)
    print("The pulses are simulated.", format_training_report(result.model), sep="\n")
    for verification in result.verifications:
        print(f"\n{format_verification_report(verification)}")
    if len(result.verifications) == 1:
        print("\ncortex-m4 was generated but not run, which requires arm-none-eabi-gcc and qemu-system-arm.")
    print(f"\nThe model and firmware are in {output}, and the plot is {result.plot}")
    raise typer.Exit(0 if all(result.verifications) else 1)
