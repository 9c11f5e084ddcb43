"""The plots of `inspect`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.report_files import save_plot
from pulsesmith.model import Floats

MAX_ROWS = 16
_HEIGHT_BINS = 128


class Traces(NamedTuple):
    """The plotted data of one channel. Pulses are baseline-subtracted and positive."""

    examples: Floats
    mean: Floats
    frequency_spectrum: Floats
    height_edges: Floats
    height_counts: Floats
    sample_rate_hz: float | None

    @classmethod
    def from_pulses(cls, pulses: Floats, example_count: int, stride: int, sample_rate_hz: float | None) -> Self:
        """Return the plot data of `pulses`, which are every `stride`-th event, sampled at `sample_rate_hz`.

        At most `example_count` pulses are retained individually.
        """
        heights = pulses.max(axis=1)
        # An integer bin width gives each bin the same number of codes.
        bin_width = np.ceil((np.ptp(heights) + 1) / _HEIGHT_BINS)
        edges = np.arange(heights.min() - 0.5, heights.max() + bin_width + 0.5, bin_width)
        spectrum = np.abs(np.fft.rfft(pulses)).mean(axis=0)
        examples = pulses[:: -(-len(pulses) // example_count)].copy()
        counts = (stride * np.histogram(heights, edges)[0]).astype(np.float64)
        return cls(examples, pulses.mean(axis=0), spectrum, edges, counts, sample_rate_hz)


def plot_traces(titles: Sequence[str], traces: Sequence[Traces], path: PathLike, force: bool) -> None:
    """Write a PNG to `path` with the pulses, heights and spectrum of the first `MAX_ROWS` of `traces`.

    `titles` label the rows. Raises `PulsesmithError` if `path` exists and may not be replaced without `force`.
    """
    from matplotlib.figure import Figure

    row_count = min(len(traces), MAX_ROWS)
    figure = Figure(figsize=(13, 3.4 * row_count), layout="constrained")
    for index, subfigure in enumerate(figure.subfigures(row_count, squeeze=False)[:, 0]):
        pulse_axes, height_axes, spectrum_axes = subfigure.subplots(1, 3)
        channel_traces, sample_rate_hz = traces[index], traces[index].sample_rate_hz
        title_suffix = (
            f" (and {len(traces) - row_count} more, not plotted)" if index == row_count - 1 < len(traces) - 1 else ""
        )
        subfigure.suptitle(titles[index].encode(errors="backslashreplace").decode() + title_suffix, parse_math=False)
        times = np.arange(len(channel_traces.mean)) * (1e6 / sample_rate_hz if sample_rate_hz else 1)
        pulse_axes.plot(times, channel_traces.examples.T, color="C0", alpha=0.3, linewidth=0.7)
        pulse_axes.plot(times, channel_traces.mean, color="black", label="mean")
        pulse_axes.set(
            title="Pulses", xlabel="time (µs)" if sample_rate_hz else "sample", ylabel="ADC codes from the baseline"
        )
        pulse_axes.legend(loc="upper right")
        height_axes.stairs(channel_traces.height_counts, channel_traces.height_edges, fill=True)
        height_axes.set(title="Pulse-height spectrum", xlabel="height (ADC codes)", ylabel="events", yscale="log")
        frequencies = np.fft.rfftfreq(len(channel_traces.mean), 1e6 / sample_rate_hz if sample_rate_hz else 1)
        spectrum_axes.plot(frequencies, channel_traces.frequency_spectrum)
        spectrum_axes.set(title="Mean |FFT|", xlabel="frequency (MHz)" if sample_rate_hz else "cycles per sample")
        spectrum_axes.set_yscale("log" if channel_traces.frequency_spectrum.any() else "linear")
    save_plot(figure, path, force, dpi=100)
