"""The results of `analyze` as sentences."""

import math
from collections.abc import Iterator

from pulsesmith.analysis.report_data import AnalysisData, Rate, RunCounts
from pulsesmith.evaluation.formatting import format_percent
from pulsesmith.model import Model

_MAX_REJECTED_FRACTION = 0.25
MAX_LIVE_TO_REAL_TIME = 1.1
_MIN_EVENTS_FOR_TIME_CHECK = 100


def format_rate_interval(rate: Rate) -> tuple[str, str]:
    """Return the value of `rate` and its interval as text, rounded to two digits of the interval's width."""
    low, high = rate.interval_hz
    digit_count = 1 - math.floor(math.log10(high - low)) if high > low else 0
    value_text, low_text, high_text = (
        f"{round(value, digit_count):z,.{max(digit_count, 0)}f}" for value in (rate.value_hz, low, high)
    )
    return value_text, f"{low_text} to {high_text}"


def build_summary(data: AnalysisData) -> Iterator[str]:
    """Yield the paragraphs that state the results of `data`."""
    yield _describe_counts("The run", data)
    if data.background:
        yield _describe_counts("The background run", data.background)
    if data.rates is None:
        yield "The input has no live time, so there are only counts. For rates, give --live-time SECONDS."
        return
    for name, rate in data.rates.items():
        value_text, interval_text = format_rate_interval(rate)
        sentence = f"Net {name} rate: {value_text} Hz (95% interval {interval_text})."
        yield sentence if name == data.gamma_class else f"{sentence} {_describe_significance(name, rate, data)}"
    for name, leakage in data.leakage.items():
        low, high = map(format_percent, leakage.interval)
        yield (
            f"The {name} rate is net of an expected gamma leakage of {format_percent(leakage.value)} "
            f"({low} to {high}), of which {format_percent(leakage.from_pile_up)} is from undetected pile-up."
        )
    if data.gamma_band and not data.gamma_band.has_shifted:
        yield f"The gamma band is consistent with training: its shift is {data.gamma_band.shift_sigmas:+z.2f} sigma."


def _describe_counts(subject: str, run: RunCounts) -> str:
    counts = [f"{count:,} {name}" for name, count in run.counts.items()]
    counts += [f"{count:,} rejected as {reason}" for reason, count in run.rejected.items()]
    duration = "" if run.live_time_s is None else f" in a live time of {run.live_time_s:,.6g} s"
    return f"{subject} has {run.events:,} events{duration}: {', '.join(counts)}."


def _describe_significance(name: str, rate: Rate, data: AnalysisData) -> str:
    if rate.is_significant is None:
        return "Its significance cannot be determined, because the misclassification rate is not known."
    if not rate.is_significant:
        return f"There is no significant {name} signal."
    return f"The {name} signal is significant" + ("." if data.background else "; it includes any background.")


def build_warnings(model: Model, data: AnalysisData) -> Iterator[str]:
    """Yield the reasons why the results of `data`, from `model`, may be wrong."""
    training = model.training
    for subject, run in (("run", data), ("background run", data.background)):
        if run and (band := run.gamma_band) and band.has_shifted:
            effect = (
                "towards the cut, so more gammas leak than expected"
                if band.shift_sigmas > 0
                else "away from the cut, so the efficiency for the other classes may have fallen"
            )
            yield (
                f"The gamma band of the {subject} has moved by {abs(band.shift_sigmas):.1f} sigma since training, "
                f"{effect}. Check the gain and the temperature, or train again."
            )
    if data.gamma_class and not training:
        yield "The model has no training results, so no gamma leakage is subtracted."
    elif data.gamma_class and training and not training.gamma_response:
        yield "The model stores no gamma response, so drift and pile-up leakage are not measured: train it again."
    if training and training.self_labelled:
        yield "The model was self-labelled, so its gamma leakage is an estimate, and the intervals are wide."
    if (rejected_fraction := sum(data.rejected.values()) / max(data.events, 1)) > _MAX_REJECTED_FRACTION:
        yield f"{format_percent(rejected_fraction)} of the events are rejected, and only pile-up is corrected."
    for subject, run in (("run", data), ("background run", data.background)):
        has_times = run and run.live_time_s and run.real_time_s and run.events >= _MIN_EVENTS_FOR_TIME_CHECK
        if run and has_times and (run.live_time_s or 0) > MAX_LIVE_TO_REAL_TIME * (run.real_time_s or 0):
            yield (
                f"The live time of the {subject}, {run.live_time_s:g} s, exceeds the {run.real_time_s:.4g} s "
                "that its time stamps span."
            )
