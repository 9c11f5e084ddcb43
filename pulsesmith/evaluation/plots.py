"""The overview plot of a model's results, as a PNG file."""

import numpy as np
from matplotlib.figure import Figure

from pulsesmith.data import Recording
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.io.report_files import save_plot
from pulsesmith.model import Model, Results


def plot_scores(model: Model, recording: Recording, results: Results, title: str, path: PathLike, force: bool) -> None:
    """Plot the mean pulse of each true class, and score against charge.

    Args:
        model: The classifier.
        recording: Labelled events.
        results: The model's result for each event.
        title: The figure's title.
        path: The PNG file to write.
        force: Whether a file that is not a pulsesmith plot may be replaced.

    Raises:
        PulsesmithError: `path` cannot be written.
    """
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    pulse_axes, score_axes = figure.subplots(1, 2)
    window = model.conditioning.window
    times_us = (window.start + window.decimation * np.arange(window.points)) * 1e6 / model.input.sample_rate_hz
    for name in model.classes:
        class_mask = recording.labels == name
        mean_pulse = model.conditioning.extract_pulses(recording.records[class_mask]).mean(axis=0)
        pulse_axes.plot(times_us, mean_pulse / mean_pulse.max(), label=name)
        scores = results["score"][class_mask] / model.decision.unit
        score_axes.plot(results["charge"][class_mask], scores, ".", markersize=3, label=name)
    pulse_axes.set(title="Mean pulse", xlabel="time (µs)", ylabel="normalized amplitude")
    score_axes.set(title="Firmware scores", xlabel="charge (ADC codes)", ylabel="score (log-odds)", xscale="log")
    score_axes.axhline(0, color="grey", linewidth=0.8)
    pulse_axes.legend()
    figure.suptitle(title)
    save_plot(figure, path, force)
