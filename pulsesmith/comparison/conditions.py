"""Application of a sweep's condition to the records: subsampling, and then added noise."""

from dataclasses import replace

import numpy as np

from pulsesmith.comparison.methods import MethodRunner
from pulsesmith.comparison.sweeps import NOMINAL_CONDITION, Condition
from pulsesmith.dsp.noise import add_noise, build_noise_source, subsample_records
from pulsesmith.dsp.record_layout import find_pulse_layout, get_polarity_name
from pulsesmith.dsp.traces import Traces
from pulsesmith.model import Adc


def apply_condition(nominal_runner: MethodRunner, condition: Condition) -> MethodRunner:
    """Return a runner on the records of `nominal_runner`, transformed by `condition`."""
    if condition == NOMINAL_CONDITION:
        return nominal_runner
    options, traces, factor = nominal_runner.options, nominal_runner.traces, condition.subsampling
    rng, sample_rate_hz = np.random.default_rng(options.seed), nominal_runner.input.sample_rate_hz / factor
    model_input = nominal_runner.input.model_copy(
        update={"record_length": traces.length // factor, "sample_rate_hz": sample_rate_hz}
    )
    if factor > 1:
        traces = _subsample_traces(traces, factor, options.baseline, rng)
    if condition.noise and condition.level is not None:
        max_height, bandwidth_hz = float(nominal_runner.traces.heights.max()), compute_bandwidth_hz(nominal_runner)
        noise_source = build_noise_source(
            condition.noise,
            condition.level,
            traces,
            sample_rate_hz,
            max_height,
            bandwidth_hz,
            options.dark_count_height,
        )
        traces = replace(traces, records=add_noise(traces, noise_source, rng))
        model_input = model_input.model_copy(update={"adc": Adc(bits=16, signed=True)})
    # Training gets the layout of the records without added noise, because the noise could mislead its own estimate.
    baseline_span = (traces.baseline.start, traces.baseline.stop)
    layout_options = {"polarity": get_polarity_name(traces.sign), "baseline": baseline_span}
    return replace(nominal_runner, traces=traces, input=model_input, layout_options=layout_options)


def compute_bandwidth_hz(nominal_runner: MethodRunner) -> float:
    """Return the bandwidth of band-limited noise: the option of `nominal_runner`, or 0.35 over its rise time."""
    if bandwidth_mhz := nominal_runner.options.bandwidth_mhz:
        return bandwidth_mhz * 1e6
    return 0.35 * nominal_runner.input.sample_rate_hz / nominal_runner.traces.mean_pulse.rise


def _subsample_traces(
    traces: Traces, factor: int, baseline_option: tuple[int, int] | None, rng: np.random.Generator
) -> Traces:
    """Subsample by `factor`. A baseline that the user gave is scaled to match; otherwise it is estimated again."""
    records, baseline_span = subsample_records(traces.records, factor, rng), None
    if baseline_option:
        start = min(baseline_option[0] // factor, traces.length // factor - 1)
        max_length = max(traces.baseline.length // factor, 1)
        baseline_span = (start, start + (1 << max_length.bit_length() - 1))
    return Traces(records, *find_pulse_layout(records, get_polarity_name(traces.sign), baseline_span))
