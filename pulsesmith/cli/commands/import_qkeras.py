"""The `import` command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli import options
from pulsesmith.cli.options import Force, make_output_option


def import_(
    network: Annotated[Path, Argument(metavar="NETWORK", help="A QKeras dense network, as .h5 or .keras.")],
    output: Annotated[Path, make_output_option("FILE", "The model file to write.")],
    classes: Annotated[str, Option(metavar="A,B,...", help="The classes, in the order of the network's outputs.")],
    sample_rate: Annotated[str, Option(metavar="RATE", help="The sample rate, such as 125MHz.")],
    adc_bits: Annotated[int, Option(metavar="BITS", help="The ADC's width, 8 to 16.")],
    signed: Annotated[bool, Option("--signed", help="The ADC's codes are two's complement.")] = False,
    input_scale: Annotated[
        str | None, Option(metavar="FACTOR", help="The input scale, a power of two such as 1/1024; by default 1.")
    ] = None,
    polarity: Annotated[str, Option(metavar="SIGN", help="positive, or negative to negate the inputs.")] = "positive",
    baseline: Annotated[
        str, Option(metavar="START:STOP|CODE|none", help="Subtract the mean of these samples, a code, or nothing.")
    ] = "none",
    window: Annotated[
        str | None, Option(metavar="START:STOP", help="The input samples, excluding STOP; by default from sample 0.")
    ] = None,
    decimation: Annotated[int, Option(metavar="N", help="Samples from one input to the next.")] = 1,
    record_length: Annotated[
        int | None, Option(metavar="N", help="The record length; by default the minimum for window and baseline.")
    ] = None,
    force: Force = False,
) -> None:
    """Convert a QKeras network to a model file.

    The network's inputs are FACTOR * (code - baseline). The model is written only if it gives the network's logits.
    """
    from pulsesmith.data.output_guard import protect_inputs
    from pulsesmith.model.serialization import MODEL_FILE

    protect_inputs(output, network)
    MODEL_FILE.validate_path(output, force)
    model = ps.import_qkeras(
        network,
        classes=classes,
        sample_rate=sample_rate,
        adc_bits=adc_bits,
        signed=signed,
        input_scale=input_scale,
        polarity=polarity,
        baseline=_parse_baseline(baseline),
        window=options.parse_span("--window", window),
        decimation=decimation,
        record_length=record_length,
    )
    model.save(output, force=force)
    print(_format_import_report(model), f"Wrote {output} (model {model.hash})", sep="\n")


def _parse_baseline(text: str) -> tuple[int, int] | int | None:
    if ":" in text:
        return options.parse_span("--baseline", text)
    if text.strip().lower() == "none":
        return None
    if not re.fullmatch(r"\s*[-+]?\d{1,9}\s*", text):
        raise ps.PulsesmithError(f"--baseline takes START:STOP in samples, an integer ADC code or none, not {text!r}")
    return int(text)


def _format_import_report(model: ps.Model) -> str:
    model_input, conditioning = model.input, model.conditioning
    baseline, window = conditioning.baseline, conditioning.window
    baseline_text = f"the mean of samples {baseline.start}:{baseline.stop}" if baseline else conditioning.fixed_baseline
    formula = f"code - {baseline_text}" if conditioning.polarity == "positive" else f"{baseline_text} - code"
    return (
        f"Records:  {model_input.record_length} samples from {model_input.adc}\n"
        f"Points:   {formula}, at samples {window.start}:{window.stop} in steps of {window.decimation}\n"
        f"Model:    {model.shape}, for {', '.join(model.classes)}\n"
        "Checked:  the logits equal those of QKeras in float64, on worst-case and random records"
    )
