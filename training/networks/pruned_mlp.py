"""The default MLP recipe in torch: floating-point training, gradual pruning, and quantization-aware training."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.model import Decision, Dense, Range
from pulsesmith.model.arithmetic import INT16, INT32
from pulsesmith.model.loadable.bounds import LayerBounds, compute_layer_bounds
from pulsesmith.model.stages.samples import UNSCALED_SAMPLES
from pulsesmith.training.context import TrainingContext
from pulsesmith.training.networks.epochs import count_steps_per_epoch, shuffle_batches
from pulsesmith.training.networks.training_loop import compute_class_weights, run_training_loop, seed_torch
from pulsesmith.training.options import DEFAULT_SPARSITY
from pulsesmith.training.recipes.mlp import LabelledPoints, MlpStages

_DEFAULT_HIDDEN_WIDTHS = (32, 16)
_DEFAULT_WEIGHT_BITS = 8
_ACTIVATION_LIMIT = 2**10 - 1
_MAX_CALIBRATION_COUNT = 20_000
_FLOAT_LEARNING_RATE, _QUANTIZED_LEARNING_RATE, _WEIGHT_DECAY = 2e-2, 5e-3, 1e-2
# Sparsity increases during this fraction of the pruning stage, and the network recovers during the rest.
_PRUNING_RAMP_FRACTION = 0.5
_MIN_SCORE_UNIT = 256
# With --like: the factor by which quantization-aware training may enlarge the weights, and the largest typical output.
_GROWTH_MARGIN, _MAX_LIKE_OUTPUT = 2, 2**20


class _QuantizableLinear(nn.Linear):
    """A dense layer that simulates its integer form once `calibrate_steps` has run."""

    def __init__(self, input_count: int, output_count: int, is_hidden: bool) -> None:
        super().__init__(input_count, output_count)
        self.is_hidden, self.pruning_mask = is_hidden, torch.ones_like(self.weight)
        self.weight_step = self.sum_step = 0.0
        self.max_weight = self.shift = 0
        self.max_output = _ACTIVATION_LIMIT

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the outputs for `inputs`."""
        weights = self.weight * self.pruning_mask
        if self.weight_step:
            weights = _fake_quantize(weights, self.weight_step, -self.max_weight, self.max_weight)
        sums = nn.functional.linear(inputs, weights, self.bias)
        if self.is_hidden and self.weight_step:
            return _fake_quantize(sums, self.sum_step * 2**self.shift, 0, self.max_output)
        return sums.relu() if self.is_hidden else sums

    def calibrate_steps(self, inputs: Tensor, input_step: float, bits: int) -> float:
        """Set the steps for `bits`-bit weights and `inputs` on `input_step`, and return the output step."""
        weights, self.max_weight = (self.weight * self.pruning_mask).flatten(), 2 ** (bits - 1) - 1
        # With few bits, clipping the largest weights gives a lower error than covering them.
        steps = torch.linspace(0.3, 1, 15) * weights.abs().max().clamp(min=1e-6) / self.max_weight
        losses = [
            (_fake_quantize(weights, step, -self.max_weight, self.max_weight) - weights).square().sum()
            for step in steps.tolist()
        ]
        max_output = max(self(inputs).max().item(), 1e-6)
        self.weight_step = steps[torch.stack(losses).argmin()].item()
        self.sum_step = self.weight_step * input_step
        if self.is_hidden:
            self.shift = max(math.ceil(math.log2(max_output / (_ACTIVATION_LIMIT * self.sum_step))), 0)
        return float(self.sum_step * 2**self.shift)

    def fit_steps(self, inputs: Tensor, input_step: float, like: Dense, bounds: LayerBounds) -> float:
        """Set the steps for `inputs` on `input_step` that suit `like` and its `bounds`; return the output step."""
        weights, outputs = (self.weight * self.pruning_mask).abs(), self(inputs)
        self.shift, self.max_weight, self.max_output = (
            like.shift,
            INT16.high,
            min(bounds.output_range.high, _MAX_LIKE_OUTPUT),
        )
        max_input = Range.union(bounds.input_ranges).magnitude
        # The first layer's bias also absorbs the centre of its inputs, which at most doubles a sum.
        max_sum = (2 * max_input * weights.sum(dim=1) + self.bias.abs() / input_step).max().item()
        self.weight_step = max(
            max(outputs.abs().max().item(), 1e-6) / (input_step * 2**self.shift * self.max_output),
            _GROWTH_MARGIN * max_sum / min(-bounds.sum_range.low, bounds.sum_range.high),
            _GROWTH_MARGIN * weights.max().item() / self.max_weight,
        )
        self.sum_step = self.weight_step * input_step
        return float(self.sum_step * 2**self.shift)

    def to_affine(self, centre: Tensor, scale: float) -> Affine:
        """Return this layer as a function of raw inputs, given that it was fed `(inputs - centre) / scale`."""
        weights = (self.weight * self.pruning_mask).double()
        if self.weight_step:
            weights = (weights / self.weight_step).round().clamp(-self.max_weight, self.max_weight) * self.weight_step
        return Affine((weights / scale).numpy(), (self.bias - weights @ centre.double() / scale).numpy())

    def to_dense(self, affine: Affine, scale: float) -> Dense:
        """Return the integer form of `affine`, the result of `to_affine` for `scale`."""
        return Dense(
            kind="dense",
            activation="relu" if self.is_hidden else "none",
            shift=self.shift,
            limits=(0, _ACTIVATION_LIMIT) if self.is_hidden else None,
            weights=np.rint(affine.weights * scale / self.weight_step).astype(int).tolist(),
            biases=np.rint(affine.biases / self.sum_step).clip(*INT32).astype(int).tolist(),
        )


def _fake_quantize(values: Tensor, step: float, low: int, high: int) -> Tensor:
    """Round and clip. The gradient passes straight through the rounding."""
    return torch.fake_quantize_per_tensor_affine(values, step, 0, low, high)


def train_pruned_mlp(context: TrainingContext, training_set: LabelledPoints) -> MlpStages:
    """Train on `training_set` in floating point, then with gradual pruning, then with simulated quantization.

    Returns the float and the integer stages for `context`. Raises `PulsesmithError` if training diverges.
    """
    settings, class_count = context.settings, len(context.data.classes)
    points = torch.from_numpy(training_set.points)
    calibration_inputs = points[:: len(points) // _MAX_CALIBRATION_COUNT + 1]
    # One scale for all points keeps the first layer's weights similar in magnitude, so that one step suits them all.
    centre = calibration_inputs.mean(dim=0)
    scale = max((calibration_inputs - centre).square().mean().sqrt().item(), 1e-3)
    inputs, calibration_inputs = (points - centre) / scale, (calibration_inputs - centre) / scale
    hidden_widths, default_sparsity = settings.hidden_widths or _DEFAULT_HIDDEN_WIDTHS, DEFAULT_SPARSITY
    if like := settings.like_model:
        hidden_widths = tuple(len(layer.biases) for layer in like.layers[:-1])
        # Scalar cores skip zero weights, so equal sparsity keeps the firmware's instruction count after an upload.
        default_sparsity = float(np.concatenate([layer.matrix == 0 for layer in like.layers], axis=None).mean())
    widths = [points.shape[1], *hidden_widths, 1 if class_count == 2 else class_count]
    sparsity = default_sparsity if settings.sparsity is None else settings.sparsity

    with seed_torch(settings.seed):
        layers = [
            _QuantizableLinear(*shape, is_hidden=index < len(widths) - 2)
            for index, shape in enumerate(pairwise(widths))
        ]
        network, rng = nn.Sequential(*layers), np.random.default_rng(settings.seed)
        input_scalings = [(centre, scale), *((torch.zeros(width), 1.0) for width in widths[1:-1])]

        def run_stage(
            stage: str, learning_rate: float, before_epoch: Callable[[float], None] = lambda _: None
        ) -> list[Affine]:
            _train_stage(network, inputs, training_set, context, stage, learning_rate, rng, before_epoch)
            with torch.no_grad():
                return [
                    layer.to_affine(*input_scaling) for layer, input_scaling in zip(layers, input_scalings, strict=True)
                ]

        def increase_sparsity(progress: float) -> None:
            _prune_weights(
                layers, calibration_inputs, sparsity * (1 - max(1 - progress / _PRUNING_RAMP_FRACTION, 0) ** 3)
            )

        float_layers = run_stage("float", _FLOAT_LEARNING_RATE)
        run_stage("pruning", _FLOAT_LEARNING_RATE / 2, increase_sparsity)
        with torch.no_grad():
            values, step = calibration_inputs, 1 / scale
            for index, layer in enumerate(layers):
                if like:
                    step = layer.fit_steps(values, step, like.layers[index], compute_layer_bounds(like)[index])
                else:
                    step = layer.calibrate_steps(values, step, settings.weight_bits or _DEFAULT_WEIGHT_BITS)
                values = layer(values)
        quantized_layers = run_stage("quantized", _QUANTIZED_LEARNING_RATE)

    dense_layers = tuple(
        layer.to_dense(affine, input_scale)
        for layer, affine, (_, input_scale) in zip(layers, quantized_layers, input_scalings, strict=True)
    )
    shift = min(max(math.ceil(math.log2(_MIN_SCORE_UNIT * step)), 0), 30)
    if like:
        shift = like.decision.shift
        dense_layers = tuple(
            like_layer.model_copy(update={"weights": layer.weights, "biases": layer.biases})
            for layer, like_layer in zip(dense_layers, like.layers, strict=True)
        )
    unit = min(max(round(2**shift / step), 1), INT32.high)
    features = like.features if like else UNSCALED_SAMPLES
    return MlpStages(tuple(float_layers), features, dense_layers, Decision(kind="margin", shift=shift, unit=unit))


def _train_stage(
    network: nn.Sequential,
    inputs: Tensor,
    training_set: LabelledPoints,
    context: TrainingContext,
    stage: str,
    learning_rate: float,
    rng: np.random.Generator,
    before_epoch: Callable[[float], None],
) -> None:
    on_epoch, epoch_count = context.start_stage(stage), context.settings.epoch_count
    labels, class_weights = torch.from_numpy(training_set.labels), compute_class_weights(training_set.labels)

    def iter_losses(epoch: int) -> Iterator[Tensor]:
        before_epoch(epoch / epoch_count)
        for batch in map(torch.from_numpy, shuffle_batches(len(inputs), rng)):
            logits = network(inputs[batch])
            # A single output is the second class's margin over the first.
            logits = nn.functional.pad(logits, (len(class_weights) - logits.shape[1], 0))
            yield nn.functional.cross_entropy(logits, labels[batch], class_weights)

    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, learning_rate, epoch_count * count_steps_per_epoch(len(inputs)), pct_start=0.1, cycle_momentum=False
    )
    run_training_loop(optimizer, epoch_count, iter_losses, on_epoch, scheduler)


def _prune_weights(layers: list[_QuantizableLinear], values: Tensor, sparsity: float) -> None:
    """Keep the weights that carry the largest fraction of their layer's signal, so that small layers lose few."""
    with torch.no_grad():
        saliencies = []
        for layer in layers:
            power = (layer.weight * layer.pruning_mask).square() * values.var(dim=0, correction=0)
            saliencies.append(power / power.sum().clamp(min=1e-30))
            values = layer(values)
        sorted_indices = torch.cat([saliency.flatten() for saliency in saliencies]).argsort(stable=True)
        pruning_mask = torch.ones(len(sorted_indices))
        pruning_mask[sorted_indices[: math.ceil(sparsity * len(sorted_indices))]] = 0
        for layer, layer_mask in zip(
            layers, torch.split(pruning_mask, [saliency.numel() for saliency in saliencies]), strict=True
        ):
            layer.pruning_mask = layer.pruning_mask * layer_mask.view_as(layer.pruning_mask)
