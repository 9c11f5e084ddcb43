"""The options that describe an input file, declared once for the Python API and the command line.

`--help` imports this module, so it must not import NumPy.
"""

from typing import Annotated, NamedTuple, TypedDict


class OptionHelp(NamedTuple):
    """The entry of an option in `--help`. A flag has no `metavar`."""

    metavar: str | None
    text: str


class ReadOptions(TypedDict, total=False):
    """The keyword arguments of every function that reads a file. docs/files.md describes them."""

    sample_rate: Annotated[
        float | str | None, OptionHelp("RATE", "The sample rate, such as 250MHz, if the file does not store it.")
    ]
    adc_bits: Annotated[int | None, OptionHelp("BITS", "The ADC resolution, 8 to 16, if the file does not store it.")]
    channel: Annotated[int | str | None, OptionHelp("N", "The channel to read, as N or BOARD:N.")]
    label_column: Annotated[str | int | None, OptionHelp("NAME", "The column that contains each event's class.")]
    sample_columns: Annotated[
        str | None, OptionHelp("FIRST:LAST", "The table columns that contain the samples, by name or number.")
    ]
    array: Annotated[str | None, OptionHelp("NAME", "The array or branch that contains the pulses.")]
    record_length: Annotated[
        int | None, OptionHelp("N", "The number of samples per record, if the file does not store it.")
    ]
    sample_type: Annotated[
        str | None,
        OptionHelp(
            "TYPE", "The type of headerless samples, such as uint8 or int16be; int14 for 14-bit two's complement."
        ),
    ]
    volts_per_code: Annotated[
        float | str | None, OptionHelp("STEP", "The voltage of one ADC code, such as 0.122mV, for files in volts.")
    ]
    zero_code: Annotated[int | None, OptionHelp("CODE", "The ADC code of 0 V. Default: 0.")]
    stream: Annotated[bool | None, OptionHelp(None, "Treat each row as continuous samples, and apply the trigger.")]
    skip_flagged: Annotated[bool | None, OptionHelp(None, "Skip events that are flagged as piled up or saturated.")]
