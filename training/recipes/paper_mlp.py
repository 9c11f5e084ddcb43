"""The three MLP training stages of Garcia et al.: float with L1, quantized with L2, and pruned.

`training.qkeras.stages` runs them in the TensorFlow worker process.
"""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.evaluation.float_reference import Affine
from pulsesmith.io.atomic_write import OutputKind
from pulsesmith.model import Range
from pulsesmith.training.context import MAIN_TASK, TrainingContext
from pulsesmith.training.options import DEFAULT_SPARSITY
from pulsesmith.training.qkeras.conversion import ConvertedStages, convert_network
from pulsesmith.training.qkeras.network_file import HEADER_BYTES, Network
from pulsesmith.training.qkeras.process import WORKER, Arrays, Message, require_qkeras
from pulsesmith.training.recipes.mlp import LabelledPoints, MlpStages

NETWORK_FILE = OutputKind("a network that pulsesmith saved", b"QKeras network, saved by pulsesmith\n")
_DEFAULT_HIDDEN_WIDTHS = (32, 16, 16, 8)


def train_paper_mlp(
    context: TrainingContext, training_set: LabelledPoints, validation_set: LabelledPoints
) -> MlpStages:
    """Train in QKeras, convert the network as `import` does, and save it if `save_network` is set.

    Args:
        context: The fit.
        training_set: The events to fit.
        validation_set: The events whose accuracy is reported after each epoch.

    Returns:
        The float and the integer stages.

    Raises:
        PulsesmithError: The extra `qkeras` is missing, the file cannot be written, or training or conversion fails.
    """
    require_qkeras("the MLP's paper recipe")
    save_path = context.settings.save_network
    path = Path(save_path) if save_path and context.task == MAIN_TASK else None
    if path and path.suffix not in (".h5", ".hdf5"):
        raise PulsesmithError(f"--save-network {path} must end in .h5, which selects the Keras file format")
    # Open the file first, so that an invalid path fails before training.
    with NETWORK_FILE.open(path, context.settings.force) if path else nullcontext() as stream:
        arrays = _run_training_stages(context, training_set, validation_set)
        unpruned_stages, pruned_stages = (
            _convert_content(context, arrays[stage].tobytes()) for stage in ("quantized", "pruned")
        )
        if stream:
            stream.write(NETWORK_FILE.signature.ljust(HEADER_BYTES, b"\0") + arrays["pruned"][HEADER_BYTES:].tobytes())
    float_parameters = [values.astype(np.float64) for name, values in arrays.items() if name.startswith("float")]
    float_layers = tuple(
        Affine(kernel.T, bias) for kernel, bias in zip(float_parameters[::2], float_parameters[1::2], strict=True)
    )
    return MlpStages(float_layers, *pruned_stages, unpruned_layers=unpruned_stages.layers)


def _run_training_stages(
    context: TrainingContext, training_set: LabelledPoints, validation_set: LabelledPoints
) -> Arrays:
    settings, class_count = context.settings, len(context.data.classes)
    callbacks: dict[str, Callable[[int, str], None]] = {}

    def forward_progress(progress: Message) -> None:
        if progress["epoch"]:
            callbacks[progress["stage"]](progress["epoch"], progress["status"])
        else:
            callbacks[progress["stage"]] = context.start_stage(progress["stage"])

    request = {
        "task": "train",
        "units": [*(settings.hidden_widths or _DEFAULT_HIDDEN_WIDTHS), 1 if class_count == 2 else class_count],
        "weight_bits": settings.weight_bits,
        "sparsity": DEFAULT_SPARSITY if settings.sparsity is None else settings.sparsity,
        "epochs": settings.epoch_count,
        "seed": settings.seed,
    }
    validation_arrays = {f"validation_{name}": values for name, values in validation_set._asdict().items()}
    return WORKER.run_task(request, training_set._asdict() | validation_arrays, forward_progress)


def _convert_content(context: TrainingContext, content: bytes) -> ConvertedStages:
    # This recipe sums no samples, so a point is at most the ADC range, or the area to which it is normalised.
    max_magnitude = 2 ** (15 if context.settings.normalise else context.data.input.adc.bits) - 1
    with prefix_errors("the trained network"):
        network = Network.from_content(content)
        assert network.input_scale
        return convert_network(network, network.input_scale, Range(-max_magnitude, max_magnitude))
