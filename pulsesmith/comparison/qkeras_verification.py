"""Verification of an integer model against the QKeras network that it was converted from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Decision, Dense, Floats, Model, Records, Results
from pulsesmith.model.stages.decision import select_argmax_labels
from pulsesmith.targets.target import Comparison, RunResult
from pulsesmith.targets.verification import Verification, VerificationInputs, compare_with_reference
from pulsesmith.training.qkeras.conversion import (
    compute_input_range,
    compute_logit_step,
    convert_network,
    format_scale,
    has_constant_output,
    infer_input_scale,
)
from pulsesmith.training.qkeras.network_file import Network

_RANDOM_SAMPLE_COUNT = 2**22
_MAX_POINTS_PER_REQUEST = 2**20


def verify_against_qkeras(
    model: Model, network: Network, verification_inputs: VerificationInputs, scale: float | None = None
) -> Verification:
    """Compare the logits, results and weights of a model with those of a QKeras network.

    Args:
        model: A dense network on samples.
        network: The QKeras network.
        verification_inputs: The records to compare on.
        scale: The network's input scale. A model file does not store it, so by default it is inferred.

    Returns:
        The result of the comparison.

    Raises:
        PulsesmithError: `model` has another structure than `network`, or `network` has a constant output.
    """
    if model.features.kind != "samples" or model.decision.kind != "margin":
        raise PulsesmithError(
            f"--qkeras needs a dense network on samples (mlp or an import), but the model has "
            f"{model.features.kind} features and a {model.decision.kind} decision"
        )
    input_count, class_count = network.chain.inputs, max(network.chain.outputs, 2)
    if (input_count, class_count) != (model.width, len(model.classes)):
        raise PulsesmithError(
            f"the network has {input_count} inputs and {class_count} classes, "
            f"but the model has {model.width} and {len(model.classes)}"
        )
    if has_constant_output(network):
        raise PulsesmithError("the network's output is constant, because its weights quantize to zero")
    scale = scale or infer_input_scale(network, model)
    # The last bit of a weight may not affect any logit of these records, so the weights are compared too.
    network_layers = convert_network(network, scale, compute_input_range(model.conditioning, model.input.adc)).layers
    weight_comparison = Comparison(
        "weights and biases", _flatten_parameters(network_layers), _flatten_parameters(model.layers)
    )
    return compare_with_reference(
        model,
        _QKerasRunner(model, model.decision, network, scale, [weight_comparison]),
        "qkeras",
        verification_inputs,
        _RANDOM_SAMPLE_COUNT,
    )


def _flatten_parameters(layers: Sequence[Dense]) -> Floats:
    return np.concatenate([np.append(layer.matrix, layer.biases) for layer in layers])


@dataclass
class _QKerasRunner:
    """A `Runner` that passes the model's conditioned points to the network."""

    model: Model
    decision: Decision
    network: Network
    scale: float
    pending_comparisons: list[Comparison]
    float32_logit_mismatch_count: int = 0
    float32_label_mismatch_count: int = 0
    ran_on: str = ""
    """Ends with the mismatch counts, so `compare_with_reference` reads it after the last batch."""

    def __call__(self, records: Records) -> RunResult:
        batches = np.array_split(records, len(records) * self.model.width // _MAX_POINTS_PER_REQUEST + 1)
        results, network_logits, model_logits = map(np.concatenate, zip(*map(self._run_batch, batches), strict=True))
        comparisons = [Comparison("rows of logits", network_logits, model_logits), *self.pending_comparisons]
        self.pending_comparisons = []
        return RunResult(results, extra_comparisons=comparisons)

    def _run_batch(self, records: Records) -> tuple[Results, Floats, Floats]:
        """Return the results that follow from the network's logits, those logits, and the model's logits."""
        pulse, step = self.model.conditioning(records), compute_logit_step(self.decision)
        float64_logits, float32_logits = map(_reduce_to_margin, self.network.compute_logits(pulse.points * self.scale))
        results = np.zeros(len(records), self.model.result_type)
        results["label"], results["charge"] = select_argmax_labels(float64_logits), pulse.charge
        results["score"] = self.decision(float64_logits / step, pulse.divisor, pulse.charge)[1]
        self._count_float32_mismatches(float64_logits, float32_logits)
        return results, float64_logits, self.model.compute_activations(pulse)[-1] * step

    def _count_float32_mismatches(self, float64_logits: Floats, float32_logits: Floats) -> None:
        self.float32_logit_mismatch_count += int((float64_logits != float32_logits).any(axis=1).sum())
        self.float32_label_mismatch_count += int(
            (select_argmax_labels(float64_logits) != select_argmax_labels(float32_logits)).sum()
        )
        self.ran_on = (
            f"QKeras's layers in TensorFlow, with sums and activations widened to float64, "
            f"on points times {format_scale(self.scale)}; QKeras's default float32 gives "
            f"other logits for {self.float32_logit_mismatch_count:,} of these events, "
            f"and another label for {self.float32_label_mismatch_count:,}"
        )


def _reduce_to_margin(logits: Floats) -> Floats:
    return np.diff(logits) if logits.shape[1] == 2 else logits
