"""The `trigger` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pulsesmith as ps
from pulsesmith.cli import options
from pulsesmith.cli.file_options import Reader, add_file_options, show_read_progress
from pulsesmith.cli.options import Files, Force, make_output_option
from pulsesmith.cli.output.stream import format_front_end, format_live_time


@add_file_options
def trigger(
    read: Reader,
    files: Files,
    output: Annotated[Path, make_output_option("FILE.npz", "The output file for the records and their times.")],
    model: Annotated[Path | None, Option(metavar="FILE", help="Use the trigger of this model file.")] = None,
    threshold: options.Threshold = None,
    release: options.Release = None,
    hold_off: options.HoldOff = None,
    pre_trigger: options.PreTrigger = None,
    polarity: Annotated[str | None, Option(metavar="SIGN", help="The pulses' polarity: positive or negative.")] = None,
    force: Force = False,
) -> None:
    """Extract records from continuous recordings, with the same trigger as the firmware.

    Trigger settings and --record-length that are not set are estimated from the data.
    """
    with show_read_progress() as progress:
        recording = ps.trigger(
            *files,
            model=model,
            threshold=threshold,
            release=release,
            hold_off=hold_off,
            pre_trigger=pre_trigger,
            polarity=polarity,
            output=output,
            force=force,
            progress=progress,
            **read.options,
        )
    print(f"The pulses are {recording.polarity}. The trigger fires {format_front_end(recording.front_end)}.")
    print(format_live_time(recording.samples, recording.live, recording.missed, recording.sample_rate_hz or 1))
    print(f"Wrote {len(recording):,} records of {recording.records.shape[1]:,} samples to {output}")
