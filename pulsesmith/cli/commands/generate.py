"""The command `generate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli.options import Force, ModelFile, make_output_option


def generate(
    model: ModelFile,
    target: Annotated[
        str,
        Option(
            "--target",
            metavar="TARGET",
            help="The target, such as c, cortex-m4, micropython, hls or vhdl. An unknown name prints the full list.",
        ),
    ],
    output: Annotated[Path, make_output_option("DIR", "The output directory.")],
    name: Annotated[str, Option(metavar="PREFIX", help="The prefix of every file name and public identifier.")] = "psd",
    board: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="For C, pico, pico2, mps2-an386 or linux adds a complete instrument. For an FPGA, zedboard, zcu102, "
            "pynq-z2 or red-pitaya adds a block design and a PYNQ driver.",
        ),
    ] = None,
    loadable: Annotated[
        bool, Option("--loadable", help="Accept the parameters of any model from `train --like`, without a rebuild.")
    ] = False,
    clock: Annotated[
        str | None, Option(metavar="RATE", help="A microcontroller's clock, such as 125MHz, for the load check.")
    ] = None,
    samples_per_clock: Annotated[
        int | None, Option(metavar="N", help="For VHDL: 1, 2, 4 or 8. Default: from the model's sample rate.")
    ] = None,
    reuse_factor: Annotated[
        int | None, Option(metavar="N", help="For HLS: the maximum number of uses of each multiplier per record.")
    ] = None,
    event_rate: Annotated[
        str | None,
        Option(
            metavar="RATE",
            help="The required event rate, such as 10kHz. In VHDL, a lower rate needs fewer multipliers.",
        ),
    ] = None,
    multipliers: Annotated[
        str | None, Option(metavar="KIND", help="For VHDL: dsp or logic. Default: the kind that fits.")
    ] = None,
    verilog: Annotated[bool, Option("--verilog", help="For VHDL: also write the core in Verilog. Needs GHDL.")] = False,
    force: Force = False,
) -> None:
    """Generate a model's firmware."""
    from pulsesmith.targets.registry import summarize_directory

    directory = ps.generate(
        model,
        target,
        output,
        name=name,
        board=board,
        loadable=loadable,
        clock=clock,
        samples_per_clock=samples_per_clock,
        reuse_factor=reuse_factor,
        event_rate=event_rate,
        multipliers=multipliers,
        verilog=verilog,
        force=force,
    )
    print(
        f"Wrote the {target.lower()} firmware to {directory}: see its README.md",
        *summarize_directory(directory),
        sep="\n  ",
    )
