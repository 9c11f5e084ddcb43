"""The template variables and the files of a C target."""

from typing import Any, NamedTuple

import numpy as np

from pulsesmith.codegen.c import stream
from pulsesmith.codegen.c.kernel import PORTABLE_KERNEL
from pulsesmith.codegen.c.loadable import build_loadable_layout
from pulsesmith.codegen.c.misra import DEVIATIONS
from pulsesmith.codegen.c.registry import create_feature_emitter, create_pipeline_emitter
from pulsesmith.codegen.literals import format_macro_value, make_identifiers
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model import REASONS, Model
from pulsesmith.testing.vectors import generate_selftest_records


class Constant(NamedTuple):
    """A public macro. If `meaning` is empty, the comment of the preceding macro covers it too."""

    name: str
    value: int
    meaning: str = ""


def build_interface_context(
    model: Model, name: str, adjustable: bool = True, loadable: bool = False
) -> dict[str, object]:
    """Return the template variables that describe the public interface, for the header and for code that calls it.

    Args:
        model: The model to generate code for.
        name: The prefix of the public identifiers.
        adjustable: Whether the code has run-time thresholds, which can reject an event of any model.
        loadable: Whether the code accepts parameter blocks.
    """
    prefix, adc, pipeline = name.upper(), model.input.adc, create_pipeline_emitter(model)
    # The label of rejected events has the same name in every model. On a collision, the classes get an index.
    if model.rejects or adjustable:
        label_suffixes = [*make_identifiers(model.label_names)[:-1], "REJECTED"]
    else:
        label_suffixes = make_identifiers(model.classes)
    labels = [f"{prefix}_LABEL_{suffix}" for suffix in label_suffixes]
    constants = [
        Constant(f"{prefix}_RECORD_LENGTH", model.input.record_length, "The number of samples in one record."),
        Constant(f"{prefix}_SAMPLE_MIN", adc.range.low, "The minimum and the maximum ADC code."),
        Constant(f"{prefix}_SAMPLE_MAX", adc.range.high),
    ]
    if pipeline.score_unit and not loadable:
        constants += [
            Constant(f"{prefix}_SCORE_UNIT", pipeline.score_unit, "The score of one unit of natural log-odds.")
        ]
    constants += [Constant(f"{prefix}_CLASS_COUNT", len(model.classes), "The number of classes, and their labels.")]
    constants += [Constant(label, index) for index, label in enumerate(labels)]
    constants += [
        Constant(f"{prefix}_REASON_{make_identifiers([REASONS[code]])[0]}", code, f"Rejected: {description}.")
        for code, description in pipeline.describe_reasons(adjustable, loadable).items()
    ]
    return {
        "name": name,
        "NAME": prefix,
        "labels": labels,
        "constants": constants,
        "sample_type": f"{np.dtype(adc.dtype).name}_t",
        "fields": model.result_type.names,
        "fir": model.fir,
        "loadable": build_loadable_layout(model) if loadable else None,
        **stream.build_context(model),
    }


def build_source_context(model: Model, target: Any, loadable: bool = False) -> dict[str, Any]:
    """Return the template variables of the algorithm of `model`, for the `CTarget` given as `target`.

    If `loadable`, the functions that use a parameter take the active bank as their first argument.

    Raises:
        PulsesmithError: A stage of `model` has no C emitter, or its calibration exceeds 60 bits.
    """
    kernel, pipeline = target.kernel or PORTABLE_KERNEL, create_pipeline_emitter(model)
    features = create_feature_emitter(model, kernel)
    charge_range = model.conditioning.compute_charge_range(model.input.adc)
    return {
        "model": model,
        "adc": model.input.adc,
        "conditioning": model.conditioning,
        "window": model.conditioning.window,
        "charge_range": charge_range,
        "shift_range": model.conditioning.compute_shift_range(model.input.record_length),
        "calibration": model.calibration and model.calibration.quantize(charge_range.magnitude),
        "bank_parameter": "const bank_t *bank, " * loadable,
        "bank_argument": "bank, " * loadable,
        "bank_prefix": "bank->" * loadable,
        "idle_rail": format_macro_value(model.input.adc.range[model.conditioning.sign < 0]),
        "target": target,
        "kernel": kernel,
        "pipeline": pipeline,
        "features": features,
        **pipeline.build_context(features, kernel, target.simd_families, loadable),
    }


def render_files(model: Model, name: str, target: Any, loadable: bool = False) -> dict[str, str]:
    """Return the text of each file of a C target, by file name.

    Args:
        model: The model to generate code for.
        name: The prefix of the file names and public identifiers.
        target: A `CTarget`. Its type is not named here, because `targets` imports this package.
        loadable: Whether the code accepts the parameter block of any model with the same structure.

    Raises:
        PulsesmithError: A stage of `model` has no C emitter, or its calibration exceeds 60 bits.
    """
    records, front_end = generate_selftest_records(model), model.stream_front_end
    context = build_interface_context(model, name, loadable=loadable) | build_source_context(model, target, loadable)
    context |= {
        "stream_selftest": front_end and stream.build_stream_selftest(model, front_end),
        "vectors": list(zip(records.tolist(), model.reference(records).tolist(), strict=True)),
        "misra_deviations": DEVIATIONS,
    }
    templates = {
        f"{name}.h": "header.h",
        f"{name}.c": "source.c",
        f"{name}_example.c": "example.c",
        f"{name}_selftest.c": "selftest.c",
        "README.md": "README.md",
    }
    return {file_name: render_template(f"c/{template}.j2", context) for file_name, template in templates.items()}
