"""The public function `demo`, which calls each step of the workflow on simulated pulses."""

from dataclasses import dataclass
from pathlib import Path

from pulsesmith.api.train import train
from pulsesmith.api.verify import verify
from pulsesmith.data import RECORDING_FILE
from pulsesmith.evaluation.plots import plot_scores
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.report_files import PLOT_FILE
from pulsesmith.model import Model
from pulsesmith.model.serialization import MODEL_FILE
from pulsesmith.simulation.registry import simulate
from pulsesmith.targets import Verification, compile, generate
from pulsesmith.targets.host.compiler import get_host_compiler
from pulsesmith.targets.mcu.qemu import has_cortex_m_tools
from pulsesmith.training.context import Progress

_TRAINING_EVENT_COUNT, _TEST_EVENT_COUNT = 4000, 2000
_PLOT_TITLE = "Scores from the generated C on a test set of simulated CLYC pulses"


@dataclass(frozen=True)
class Demo:
    """The result of `demo`."""

    model: Model
    verifications: list[Verification]
    """The results for target `c`, and for `cortex-m4` if its compiler and QEMU are installed."""
    plot: Path


def demo(output: PathLike = "pulsesmith-demo", *, force: bool = False, progress: Progress | None = None) -> Demo:
    """Simulate CLYC pulses, train a model, generate and verify its firmware, and plot its scores.

    Args:
        output: The output directory.
        force: Whether to replace files that pulsesmith did not write.
        progress: Receives the progress of training.

    Returns:
        The model, the verification results and the path of the plot.

    Raises:
        PulsesmithError: A C compiler is missing, or an output cannot be written.
    """
    directory = Path(output)
    pulses_path, model_path, plot_path = directory / "pulses.npz", directory / "model.json", directory / "scores.png"
    for kind, path in ((RECORDING_FILE, pulses_path), (MODEL_FILE, model_path), (PLOT_FILE, plot_path)):
        kind.validate_path(path, force)
    get_host_compiler()

    training_set = simulate("clyc", _TRAINING_EVENT_COUNT, seed=0)
    test_set = simulate("clyc", _TEST_EVENT_COUNT, seed=1)
    training_set.save(pulses_path, force=force)
    model = train(training_set, model="gates", progress=progress)
    model.save(model_path, force=force)
    c_directory = generate(model, "c", directory / "c", force=force)
    cortex_directory = generate(model, "cortex-m4", directory / "cortex-m4", force=force)
    verifications = [verify(c_directory, test_set)]
    if has_cortex_m_tools():
        verifications.append(verify(cortex_directory, test_set))
    plot_scores(model, test_set, compile(c_directory)(test_set), _PLOT_TITLE, plot_path, force)
    return Demo(model, verifications, plot_path)
