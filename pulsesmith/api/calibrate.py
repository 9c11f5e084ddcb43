"""The public function `calibrate`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from pulsesmith.analysis.calibration.calibrated_model import CalibratedModel, fit_source_run
from pulsesmith.analysis.calibration.gamma_sources import GammaSource, find_gamma_source
from pulsesmith.analysis.calibration.line_fit import CalibrationFit
from pulsesmith.analysis.run_sources import RunSource, open_run_sources
from pulsesmith.data.dataset import list_named_sources
from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.data.run import Progress
from pulsesmith.data.sources import Source
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.read_options import ReadOptions
from pulsesmith.io.report_files import save_plot, validate_plot_path
from pulsesmith.model import Model, load
from pulsesmith.model.serialization import MODEL_FILE


def calibrate(
    model: Model | PathLike,
    sources: Mapping[str, Source] | Sequence[tuple[str | None, Source]],
    *,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    force: bool = False,
    skip_run_check: bool = False,
    progress: Progress | None = None,
    **options: Unpack[ReadOptions],
) -> CalibratedModel:
    """Fit the energy calibration to the Compton edges or photopeaks of gamma sources. No score changes.

    Args:
        model: A model, or the path of a model file.
        sources: Each source's run by the nuclide's name, such as `{"na22": "na22.npy"}`, or a list of such pairs. A run
            is records, a continuous recording, or an event table from `classify`.
        output: The calibrated model file to write.
        plot: A PNG file to write, with each spectrum and its fit.
        force: Whether the outputs may replace files of another kind.
        skip_run_check: Whether to accept pulses that differ from those of the training runs.
        progress: Receives the name of the current input and the completed fraction.
        **options: The file options of `read`.

    Returns:
        The model with its new `calibration`. Its `fit` has the fitted points and the uncertainties.

    Raises:
        PulsesmithError: A source is unknown, a run cannot be classified, a fit is not trustworthy, or an output cannot
            be written.
    """
    runs: dict[GammaSource, list[RunSource]] = {}
    for name, source in list_named_sources(sources):
        if name is None:
            raise PulsesmithError("a run has no source name: give SOURCE=FILE, such as na22=run.npy")
        runs.setdefault(find_gamma_source(name), []).extend(open_run_sources([source], progress, options))
    if not runs:
        raise PulsesmithError("`sources` is empty: calibrate needs at least 1 source's run")
    for path in (output, plot):
        protect_inputs(path, model, list(runs.values()))
    if output is not None:
        MODEL_FILE.validate_path(output, force)
    if plot is not None:
        validate_plot_path(plot, force)
    model = model if isinstance(model, Model) else load(model)
    spectra = [fit_source_run(model, gamma_source, run, skip_run_check) for gamma_source, run in runs.items()]
    calibrated_model = CalibratedModel.from_fit(model, CalibrationFit.from_spectra(spectra))
    if output is not None:
        calibrated_model.save(output, force=force)
    if plot is not None:
        from pulsesmith.analysis.calibration.plot import plot_calibration  # matplotlib is slow to import.

        save_plot(plot_calibration(spectra, calibrated_model.fit), plot, force)
    return calibrated_model
