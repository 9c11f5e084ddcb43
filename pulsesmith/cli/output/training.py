"""The report that `train` prints."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pulsesmith.cli.output.stream import format_front_end

if TYPE_CHECKING:
    from pulsesmith.model import Model
    from pulsesmith.model.provenance import BandResults, HeldOutResults, MixedRunResults, Provenance


def format_training_report(model: Model) -> str:
    """Return the parameters and held-out results of `model`, which must have `training` metadata, as text."""
    from pulsesmith.data import format_rate

    model_input, conditioning, provenance = model.input, model.conditioning, model.training
    assert provenance is not None
    baseline, window = conditioning.baseline, conditioning.window
    summing_text = f", summing {window.samples_per_point} samples per point" if window.samples_per_point > 1 else ""
    rate_text = format_rate(model_input.sample_rate_hz)
    fields = {
        "Records": f"{model_input.record_length} samples at {rate_text} from {model_input.adc}",
        "Polarity": conditioning.polarity,
        "Baseline": f"samples {baseline.start}:{baseline.stop}" if baseline else f"code {conditioning.fixed_baseline}",
        "Window": f"samples {window.start}:{window.stop}, {window.points} points",
        "Decimation": f"{window.decimation}{summing_text}",
        **_describe_structure(model, provenance),
        **_describe_energy_stages(model, provenance),
        **({"Trigger": format_front_end(model.front_end)} if model.front_end else {}),
        "Fitted to": f"{provenance.trained_on:,} events",
    }
    lines = [*_format_candidates(provenance), *(f"{name + ':':<13}{text}" for name, text in fields.items()), ""]
    if provenance.bands:
        lines += _format_self_labelled_results(provenance.bands, provenance.held_out, model)
    else:
        lines += _format_results("Held out", provenance.held_out, model, provenance.mixed_run)
    lines += [
        f"  With the {name}, for comparison: {_format_count(error_count, 'error')}"
        for name, error_count in provenance.float_only_errors.items()
    ]
    if provenance.cross_validation:
        lines += ["", *_format_results("Cross-validation", provenance.cross_validation, model)]
    changed_count, event_count = provenance.changed_decisions, provenance.events
    changes_text = f"{changed_count:,} of all {event_count:,} decisions ({changed_count / event_count:.3%})"
    return "\n".join(
        [*lines, "", f"{_describe_approximation(model).capitalize()} changed {changes_text}.", *provenance.notes]
    )


def _describe_approximation(model: Model) -> str:
    """Return the steps that turn the floating-point model into the integer model."""
    return "quantization and pruning" if model.training and model.training.model == "mlp" else "quantization"


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _format_candidates(provenance: Provenance) -> list[str]:
    if not provenance.candidates:
        return []
    rows = [
        f"  {candidate.leakage:>8.3%}  {candidate.instructions:>12,}  {candidate.name}"
        + "  <- selected" * candidate.is_selected
        for candidate in provenance.candidates
    ]
    title = "Candidates, at matched energies and equal acceptance, with estimated Cortex-M4 instructions:"
    return [title, "   leakage  instructions", *rows, ""]


def _describe_energy_stages(model: Model, provenance: Provenance) -> dict[str, str]:
    """Return the report fields for alignment, cut, rejection, calibration and the range of measured charges."""

    def format_charge(charge: int) -> str:
        return f"{model.calibration.kevee(charge):,.0f} keVee" if model.calibration else f"a charge of {charge:,}"

    fields = {}
    if alignment := model.conditioning.alignment:
        anchor = "steepest rise" if alignment.edge else "peak"
        fields["Alignment"] = f"on the {anchor} in samples {alignment.start}:{alignment.stop}"
    if provenance.gamma_leakage:
        article = "an estimated" if provenance.self_labelled else "a"
        fields["Cut"] = f"energy-dependent, for {article} gamma leakage of {provenance.gamma_leakage:g}"
    if rejection := model.rejection:
        out_of_window_text = (
            "out-of-window pulses (anchor outside samples {} to {}), ".format(*rejection.anchors)
            if rejection.anchors
            else ""
        )
        fields["Rejects"] = (
            f"pile-up, clipping at code {rejection.saturation}, {out_of_window_text}"
            f"and pulses below {format_charge(rejection.smallest_charge)}"
        )
    if model.calibration:
        fields["Energy"] = (
            f"{model.calibration.offset_kevee:g} + {model.calibration.kevee_per_charge:g} x charge, in keVee"
        )
    if provenance.real_down_to:
        fields["Measured"] = ", ".join(
            f"{name} down to {format_charge(charge)}"
            + (f" and up to {format_charge(provenance.real_up_to[name])}" if name in provenance.real_up_to else "")
            for name, charge in provenance.real_down_to.items()
        )
    return fields


def _describe_structure(model: Model, provenance: Provenance) -> dict[str, str]:
    kind, recipe, decision = provenance.model, provenance.recipe, model.decision
    if decision.kind == "fir":
        low_class, high_class = (model.classes[label] for label in decision.labels)
        saturation_label = "rejected" if decision.discharge is None else model.classes[decision.discharge]
        slope = decision.discharge_slope
        slope_text = f", or below a correlation of {slope} per code" if slope else ""
        return {
            "Model": f"{kind}, {model.shape} ({low_class}, {high_class}), {recipe} recipe",
            "Trigger": f"starts above {decision.threshold} codes, ends at {decision.release}",
            "Height": f"favours {high_class} from {decision.tie_height} codes, with weight {decision.height_weight}",
            "Saturation": f"{saturation_label} from code {decision.saturation}{slope_text}",
            "Dead time": f"{decision.dead_time} samples",
        }
    weight_count = sum(weight != 0 for layer in model.layers for row in layer.weights for weight in row)
    is_spectral = model.features.kind == "spectrum"
    size_text = f"{model.width}-point FFT" if is_spectral else f"{model.shape}, {weight_count:,} weights"
    size_text = next((candidate.name for candidate in provenance.candidates if candidate.is_selected), size_text)
    scaling = "normalised" if model.conditioning.normalise != "none" or model.rejection else "not normalised"
    return {
        "Model": f"{kind}, {size_text}, {scaling}, {recipe} recipe",
        "Score": f"{decision.unit} per unit of log-odds",
    }


def _format_results(
    title: str, results: HeldOutResults, model: Model, mixed_run: MixedRunResults | None = None
) -> list[str]:
    """Format a confusion matrix and its metrics. A mixed run has no true labels, so its error rates are omitted."""
    assert model.training is not None
    mixed_class, predicted_names = model.training.mixed, model.label_names[: len(results.confusion[0])]
    rate_names = [] if mixed_class else ["sensitivity", "specificity", "PPV", "NPV"]
    rows = [[f"{'run' if mixed_class else 'true'} \\ predicted", *predicted_names, *rate_names]]
    for label, counts in enumerate(results.confusion):
        rates = (
            []
            if mixed_class
            else ["-" if math.isnan(rate) else f"{rate:.2%}" for rate in results.compute_class_metrics(label)]
        )
        name = model.classes[label]
        rows.append([name + " (mixed)" * (name == mixed_class), *(f"{count:,}" for count in counts), *rates])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    summary = f"{results.events:,} events"
    changes_text = f"{_format_count(results.changed_decisions, 'decision')} changed"
    if mixed_class:
        changes_text = f"By {_describe_approximation(model)}: {changes_text}"
    else:
        accuracy = 1 - results.errors / results.events
        summary = (
            f"{_format_count(results.errors, 'error')} in {summary} ({accuracy:.2%} correct), kappa {results.kappa:.3f}"
        )
        float_errors_text = _format_count(results.unquantized_errors, "error")
        changes_text = f"Before {_describe_approximation(model)}: {float_errors_text}; {changes_text}"
    unit = " in log-odds" if model.layers else ""
    return [
        f"{title}, integer model: {summary}",
        *("  " + "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in rows),
        *(_format_mixed_run(mixed_run) if mixed_run else ()),
        f"  {changes_text}",
        f"  Score error{unit}: median {results.median_score_error:g}, maximum {results.max_score_error:g}",
    ]


def _format_self_labelled_results(bands: BandResults, results: HeldOutResults, model: Model) -> list[str]:
    """Format the band fit and the label counts. The confusion matrix would only compare the model with itself."""
    low, high = bands.resolved_charges
    range_text = f"a charge of {low:,} to {high:,}"
    if calibration := model.calibration:
        range_text = f"{calibration.kevee(low):,.0f} to {calibration.kevee(high):,.0f} keVee"
    label_counts = zip(model.label_names, map(sum, zip(*results.confusion, strict=True)), strict=False)
    return [
        "Self-labelled by the band fit. The run has no true labels, so no accuracy is measured.",
        f"  The bands are resolved from {range_text}, which covers {bands.resolved_fraction:.0%} of the events",
        f"  Estimated neutron fraction: {bands.neutron_fraction:.1%}",
        f"  Estimated neutron efficiency: {bands.efficiency:.1%} of the neutrons that are not rejected",
        f"Held out, integer model: {', '.join(f'{count:,} {name}' for name, count in label_counts)}",
        f"  Score error in log-odds: median {results.median_score_error:g}, maximum {results.max_score_error:g}",
    ]


def _format_mixed_run(results: MixedRunResults) -> Iterator[str]:
    from pulsesmith.evaluation.formatting import format_percent

    if results.gamma_count:
        low, high = map(format_percent, results.leakage_interval)
        yield (
            f"  Gamma leakage: {format_percent(results.leaked_count / results.gamma_count)} "
            f"({results.leaked_count:,} of {results.gamma_count:,}; 95% interval {low} to {high})"
        )
    if results.neutron_fraction is None:
        yield "  The band fit finds no two distinct bands, so the neutron fraction and efficiency are not estimated"
    else:
        yield f"  Neutron fraction of the mixed run: {results.neutron_fraction:.1%}, by the band fit"
        yield f"  Estimated neutron efficiency: {results.efficiency:.1%} of the neutrons that are not rejected"
