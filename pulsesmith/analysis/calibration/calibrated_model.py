"""Calibration of a model from the runs of gamma sources."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PrivateAttr

from pulsesmith.analysis.calibration.gamma_sources import GammaSource
from pulsesmith.analysis.calibration.line_fit import CalibrationFit
from pulsesmith.analysis.calibration.spectrum_fit import Feature, SpectrumFit, fit_spectrum
from pulsesmith.analysis.leakage import find_gamma_label
from pulsesmith.analysis.run_sources import RunSource, iter_events
from pulsesmith.errors import PulsesmithError, prefix_errors
from pulsesmith.model import Model
from pulsesmith.model.results import CLIPPED, RESULT, Results, select_fields
from pulsesmith.model.stages.energy import Calibration

# Beyond this many events, the response model limits the precision.
_MAX_EVENT_COUNT = 5_000_000
_MAX_OTHER_FRACTION = 0.1
_MAX_CLIPPED_FRACTION = 0.02


class CalibratedModel(Model):
    """A model from `calibrate`. The model file stores its `calibration`, but not its `fit`."""

    _fit: CalibrationFit = PrivateAttr()

    @classmethod
    def from_fit(cls, model: Model, fit: CalibrationFit) -> CalibratedModel:
        """Return `model` with the calibration of `fit`."""
        slope, offset = (float(f"{value:.6g}") for value in (fit.kevee_per_charge, fit.offset_kevee))
        calibration = Calibration(kevee_per_charge=slope, offset_kevee=offset)
        calibrated_model = cls.model_validate(dict(model) | {"calibration": calibration})
        calibrated_model._fit = fit
        return calibrated_model

    @property
    def fit(self) -> CalibrationFit:
        """The fitted edges or peaks and the line through them, with their uncertainties."""
        return self._fit


def fit_source_run(
    model: Model, gamma_source: GammaSource, run: Sequence[RunSource], skip_run_check: bool
) -> SpectrumFit:
    """Fit the lines of `gamma_source` to the charges that `model` gives for `run`.

    Unless `skip_run_check` is set, `run` must match the training runs of `model`.

    Raises:
        PulsesmithError: The run cannot be classified, or its spectrum does not match the source.
    """
    chunks: list[Results] = [np.empty(0, RESULT)]
    event_count = 0
    for _, results in chain.from_iterable(iter_events(model, source, skip_run_check)[1] for source in run):
        chunks.append(select_fields(results, RESULT))
        if (event_count := event_count + len(results)) >= _MAX_EVENT_COUNT:
            break
    results = np.concatenate(chunks)
    accepted_results = results[results["reason"] == 0]
    with prefix_errors(f"cannot calibrate with {gamma_source.title}"):
        _validate_gamma_fraction(model, accepted_results["label"])
        spectrum = fit_spectrum(accepted_results["charge"], gamma_source)
        _validate_clipping(results, spectrum.features[-1])
    return spectrum


def _validate_gamma_fraction(model: Model, labels: NDArray[Any]) -> None:
    gamma_label = find_gamma_label(model)
    if gamma_label is not None and len(labels) and (fraction := np.mean(labels != gamma_label)) > _MAX_OTHER_FRACTION:
        raise PulsesmithError(
            f"{fraction:.0%} of the events are not labelled {model.classes[gamma_label]}; "
            f"the maximum for a gamma source is {_MAX_OTHER_FRACTION:.0%}"
        )


def _validate_clipping(results: Results, feature: Feature) -> None:
    """Raise an error if the ADC's range truncates the spectrum near `feature`, which would imitate an edge."""
    nearby_reasons = results["reason"][np.abs(results["charge"] / feature.charge - 1) < 0.35]
    if (fraction := np.mean(nearby_reasons == CLIPPED)) > _MAX_CLIPPED_FRACTION:
        raise PulsesmithError(
            f"{fraction:.0%} of the events near the {feature.energy_kevee:.0f} keVee {feature.kind} are clipped; "
            f"the maximum is {_MAX_CLIPPED_FRACTION:.0%}: lower the gain, or use a source of lower energy"
        )
