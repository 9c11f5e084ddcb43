"""From the summaries of a run and of its background run to the results of `analyze`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pulsesmith.analysis.estimates import propagate_intervals
from pulsesmith.analysis.gamma_band import compute_band_shift, measure_band
from pulsesmith.analysis.histograms import Counts
from pulsesmith.analysis.leakage import LeakageModel, build_leakage_models, compute_max_confusion, find_gamma_label
from pulsesmith.analysis.rates import Exposure, estimate_net_rate
from pulsesmith.analysis.report_data import (
    AnalysisData,
    GammaBand,
    Leakage,
    PsdHistogram,
    Rate,
    RunCounts,
    Spectra,
    TimeSeries,
)
from pulsesmith.analysis.run_summary import RunSummary
from pulsesmith.analysis.summary import MAX_LIVE_TO_REAL_TIME
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import REASONS, Floats, Model
from pulsesmith.model.results import PILED_UP

_NANOSECOND = 1e-9
_MIN_TIME_BIN_EVENT_COUNT = 200
_MIN_TIME_BIN_COUNT = 8


@dataclass(frozen=True)
class TimedRun:
    """A run with its live time and real time in seconds, where they are known."""

    summary: RunSummary
    live_time_s: float | None
    real_time_s: float | None

    @classmethod
    def from_summary(cls, model: Model, summary: RunSummary, live_time_s: float | None, option: str) -> TimedRun:
        """Return the run of `model` in `summary`, with the live time of its streams or else the user's `live_time_s`.

        Raises:
            PulsesmithError: `live_time_s`, which is the value of `option`, contradicts the run.
        """
        stream = summary.stream_counts
        if stream and not summary.has_triggered_sources:
            # A pulse whose record passes the end of a row gives no event. Over many short rows, that time adds up.
            end_length = model.input.record_length - model.front_end.pre_trigger if model.front_end else 0
            lost_fraction = min(end_length * (summary.stream_count - 1) / max(stream.samples, 1), 1)
            measured_s = stream.live * (1 - lost_fraction) / stream.sample_rate_hz
            if live_time_s is not None:
                raise PulsesmithError(
                    f"{option} {live_time_s:g} does not apply to a continuous recording, "
                    f"whose live time is measured as {measured_s:.6g} s: omit the option"
                )
            return cls(summary, measured_s or None, stream.samples / stream.sample_rate_hz)
        return cls(summary, live_time_s, summary.elapsed_ns * _NANOSECOND if summary.has_times else None)

    @property
    def exposure(self) -> Exposure | None:
        """The counts from which rates are computed, or None without a live time."""
        if self.live_time_s is None:
            return None
        summary = self.summary
        piled_up_count = int(summary.reason_counts[PILED_UP])
        return Exposure(summary.class_counts.tolist(), summary.event_count, piled_up_count, self.live_time_s)


@dataclass(frozen=True)
class RunMeasurement:
    """Computes the results of one run."""

    model: Model
    run: TimedRun
    background: TimedRun | None

    def build_data(self) -> AnalysisData:
        """Return all results, without the summary and the warnings."""
        exposure, classes = self.run.exposure, self.model.classes
        rates = None
        if exposure:
            rates = {name: self._estimate_rate(label, exposure) for label, name in enumerate(classes)}
        return AnalysisData(
            **dict(self._run_counts[0]),
            model=self.model.hash,
            rates=rates,
            gamma_class=None if self._gamma_label is None else classes[self._gamma_label],
            leakage={
                classes[label]: _build_leakage(leakage, exposure)
                for label, leakage in self._leakage_models.items()
                if exposure
            },
            background=self._run_counts[1] if self.background else None,
            spectra=self._build_spectra(),
            time_series=self._build_time_series(),
            psd=self._build_psd_histogram(),
        )

    @cached_property
    def _gamma_label(self) -> int | None:
        return find_gamma_label(self.model)

    @cached_property
    def _leakage_models(self) -> dict[int, LeakageModel]:
        return build_leakage_models(self.model)

    @cached_property
    def _run_counts(self) -> list[RunCounts]:
        return [self._build_counts(run) for run in (self.run, self.background) if run]

    def _compare_gamma_band(self, run: TimedRun) -> GammaBand | None:
        response = self.model.training and self.model.training.gamma_response
        if not response or self._gamma_label is None:
            return None
        shift = compute_band_shift(response.band, measure_band(run.summary.scores, self._gamma_label))
        return shift and GammaBand(
            shift_sigmas=shift.sigmas, error_sigmas=shift.error, has_shifted=shift.is_significant
        )

    def _build_counts(self, run: TimedRun) -> RunCounts:
        summary = run.summary
        reason_counts = zip(REASONS, summary.reason_counts.tolist(), strict=True)
        return RunCounts(
            sources=tuple(summary.source_names),
            events=summary.event_count,
            counts=dict(zip(self.model.classes, summary.class_counts.tolist(), strict=True)),
            rejected={reason: count for reason, count in reason_counts if reason and count},
            live_time_s=run.live_time_s,
            real_time_s=run.real_time_s,
            gamma_band=self._compare_gamma_band(run),
        )

    def _estimate_rate(self, label: int, exposure: Exposure) -> Rate:
        background = self.background.exposure if self.background else None
        rate = estimate_net_rate(
            label, exposure, background, self._gamma_label, self._leakage_models, self._max_confusions[label]
        )
        is_significant: bool | None = rate.low > 0
        if label != self._gamma_label and (not self.model.training or (is_significant and self._has_excess_leakage)):
            is_significant = None
        return Rate(value_hz=rate.value, interval_hz=(rate.low, rate.high), is_significant=is_significant)

    @cached_property
    def _max_confusions(self) -> list[dict[int, float]]:
        return [compute_max_confusion(self.model, label) for label in range(len(self.model.classes))]

    @cached_property
    def _has_excess_leakage(self) -> bool:
        """Whether the run's gamma band has shifted towards the cut, or the background's away from it."""
        return any(
            run.gamma_band and run.gamma_band.has_shifted and sign * run.gamma_band.shift_sigmas > 0
            for run, sign in zip(self._run_counts, (1, -1), strict=False)
        )

    def _convert_to_energy(self, charges: Floats) -> Floats:
        return self.model.calibration.kevee(charges) if self.model.calibration else charges

    def _build_spectra(self) -> Spectra:
        histograms = [run.summary.spectra for run in (self.run, self.background) if run]
        for histogram in histograms:
            while histogram.bin_width < max(other.bin_width for other in histograms):
                histogram.double_width()
        # Charges are integers, so a bin starts half a code below its first charge.
        first_edge, second_edge = self._convert_to_energy(np.array([0, histograms[0].bin_width]) - 0.5)
        counts = [dict(zip(self.model.classes, histogram.counts.tolist(), strict=True)) for histogram in histograms]
        return Spectra(
            unit="keVee" if self.model.calibration else "ADC codes",
            first_edge=first_edge,
            bin_width=second_edge - first_edge,
            counts=counts[0],
            background_counts=counts[1] if self.background else None,
        )

    def _build_time_series(self) -> TimeSeries | None:
        summary = self.run.summary
        if not summary.has_times:
            return None
        timeline = summary.timeline
        max_bin_count = max(summary.event_count // _MIN_TIME_BIN_EVENT_COUNT, 2 * _MIN_TIME_BIN_COUNT)
        while summary.elapsed_ns // timeline.bin_width >= max_bin_count:
            timeline.double_width()
        # The incomplete last bin joins the one before it.
        starts = np.arange(max(summary.elapsed_ns // timeline.bin_width, 1))
        counts = np.add.reduceat(timeline.counts, starts, axis=1)
        edges_s = np.append(starts * timeline.bin_width, summary.elapsed_ns) * _NANOSECOND
        rates = None
        # A longer live time means that the time stamps do not span the run.
        if self.run.live_time_s is not None and self.run.live_time_s <= MAX_LIVE_TO_REAL_TIME * edges_s[-1]:
            exposures = self._divide_exposure(counts, np.diff(edges_s), self.run.live_time_s)
            rates = {
                name: tuple(self._estimate_rate(label, exposure) for exposure in exposures)
                for label, name in enumerate(self.model.classes)
            }
        class_counts = dict(zip(self.model.classes, counts.tolist(), strict=False))
        return TimeSeries(edges_s=edges_s.tolist(), counts=class_counts, rates=rates)

    def _divide_exposure(self, counts: Counts, durations_s: Floats, live_time_s: float) -> list[Exposure]:
        """Return an exposure for each column of `counts`. Every event is assumed to cause the same dead time."""
        event_counts = counts.sum(axis=0)
        dead_time_s = max(durations_s.sum() - live_time_s, 0)
        live_times_s = np.maximum(
            durations_s - dead_time_s * event_counts / max(int(event_counts.sum()), 1), durations_s / 100
        )
        live_times_s *= live_time_s / live_times_s.sum()
        return [
            Exposure(column[: len(self.model.classes)], sum(column), column[-1], bin_live_time_s)
            for column, bin_live_time_s in zip(counts.T.tolist(), live_times_s.tolist(), strict=True)
        ]

    def _build_psd_histogram(self) -> PsdHistogram:
        scores = self.run.summary.scores
        counts = scores.counts.sum(axis=0)
        rows, columns = (np.flatnonzero(counts.any(axis=axis)) for axis in (1, 0))
        if not len(rows):
            return PsdHistogram(energy_edges=(), score_edges=(), counts=())
        return PsdHistogram(
            energy_edges=self._convert_to_energy(scores.charge_edges[rows[0] : rows[-1] + 2]).tolist(),
            score_edges=scores.score_edges[columns[0] : columns[-1] + 2].round(4).tolist(),
            counts=counts[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].tolist(),
        )


def _build_leakage(leakage: LeakageModel, exposure: Exposure) -> Leakage:
    from_pile_up = exposure.estimate_pile_up_leakage(leakage)
    total = propagate_intervals(lambda *fractions: sum(fractions), [leakage.isolated, from_pile_up])
    return Leakage(value=total.value, interval=(total.low, total.high), from_pile_up=from_pile_up.value)
