"""The public function `evaluate`."""

from collections.abc import Mapping

from pulsesmith.data.dataset import Data, list_sources
from pulsesmith.evaluation.held_out import require_held_out_split
from pulsesmith.evaluation.report.evaluation import EVALUATION_JSON_FILE, Evaluation
from pulsesmith.evaluation.report.loading import load_events
from pulsesmith.evaluation.report_output import validate_report_path
from pulsesmith.inference.backend import select_classifier
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import Model, load


def evaluate(
    model: Model | PathLike,
    data: Data,
    *,
    mixed: str | None = None,
    tof_window: Mapping[str, tuple[float, float]] | None = None,
    held_out: bool = False,
    skip_run_check: bool = False,
    output: PathLike | None = None,
    force: bool = False,
) -> Evaluation:
    """Evaluate the integer model on labelled events, which should not be training events.

    Args:
        model: A model, or the path of its file.
        data: Labelled events, as for `train`. Classes are matched to the model's by name, in any order and letter
            case. Classes may be missing: a gamma run alone gives the leakage.
        mixed: The class whose run also contains background events. The default is the one from training, and ""
            selects no class.
        tof_window: The `(low, high)` time of flight of each class, if the labels are times, as for `train`.
        held_out: Whether to use only the events that training held out. `data` is then the training data, in any order.
        skip_run_check: Whether to accept runs whose polarity, noise, timing or sampling differ from the training runs.
        output: A file for the report: JSON if its name ends in .json, and otherwise HTML.
        force: Whether `output` may replace a file that is not such a report.

    Returns:
        The results. `print` shows their warnings and summary, and `save` writes the full report.

    Raises:
        PulsesmithError: A file cannot be read; the events do not match the model's classes, input or training runs;
            `held_out` is set but the model stores no split or was not trained on `data`; or `output` is an input or
            cannot be written.
    """
    validate_report_path(output, EVALUATION_JSON_FILE, force, model, list_sources(data))
    model = model if isinstance(model, Model) else load(model)
    if held_out:
        require_held_out_split(model)
    events = load_events(
        model,
        data,
        select_classifier,
        mixed=mixed,
        tof_window=tof_window,
        held_out=held_out,
        skip_run_check=skip_run_check,
    )
    evaluation = Evaluation.from_events(events)
    if output is not None:
        evaluation.save(output, force=force)
    return evaluation
