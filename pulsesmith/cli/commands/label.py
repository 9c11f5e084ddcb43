"""The `label` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pulsesmith as ps
from pulsesmith.cli.file_options import Reader, add_file_options
from pulsesmith.cli.options import Force, Seed, make_output_option, parse_span

if TYPE_CHECKING:
    from pulsesmith.labelling.clustering import Clustering
    from pulsesmith.labelling.muon_decay import Decays


@add_file_options
def label(
    read: Reader,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Runs of one water Cherenkov detector.")],
    output: Annotated[Path, make_output_option("FILE.npz", "The output file for the labelled pulses.")],
    method: Annotated[str, Option(metavar="NAME", help="clusters, or decay to tag muon decays.")] = "clusters",
    clusters: Annotated[int, Option(metavar="K", help="The number of clusters in rise time and height.")] = 4,
    keep: Annotated[float, Option(metavar="FRACTION", help="The central fraction of a cluster to retain.")] = 0.7,
    seed: Seed = 0,
    min_delay: Annotated[float, Option(metavar="MICROSECONDS", help="The minimum delay of a decay.")] = 0.5,
    cut_length: Annotated[int, Option(metavar="N", help="The length of a pulse extracted from a long record.")] = 64,
    polarity: Annotated[str | None, Option(metavar="SIGN", help="The pulses' polarity: positive or negative.")] = None,
    baseline: Annotated[
        str | None, Option(metavar="START:STOP", help="The baseline's samples, excluding STOP.")
    ] = None,
    plot: Annotated[Path | None, Option(metavar="FILE.png", help="Also plot the clusters, or the delays.")] = None,
    force: Force = False,
) -> None:
    """Label electrons, muons and discharges by cuts on the pulses.

    Without --polarity and --baseline, they are estimated from the data.
    """
    import numpy as np

    from pulsesmith.api.label import validate_output_paths
    from pulsesmith.labelling.clustering import Clustering

    validate_output_paths(output, plot, force, files)
    baseline_span = parse_span("--baseline", baseline)
    recording = ps.label(
        *map(read, files),
        method=method,
        clusters=clusters,
        keep=keep,
        seed=seed,
        min_delay_us=min_delay,
        cut_length=cut_length,
        polarity=polarity,
        baseline=baseline_span,
        output=output,
        plot=plot,
        force=force,
    )
    start, stop = recording.baseline
    print(f"The pulses are {recording.polarity}, with the baseline at samples {start}:{stop}.")
    print(
        _format_clusters(recording.findings)
        if isinstance(recording.findings, Clustering)
        else _format_decays(recording.findings)
    )
    counts = {name: np.count_nonzero(recording.labels == name) for name in ("electron", "muon", "discharge")}
    class_summary = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    print(f"Wrote {len(recording):,} events to {output}: {class_summary}" + (f"; the plot is {plot}" if plot else ""))
    print(recording.label_note, "A model's accuracy on them shows only how well it reproduces the cuts.", sep="\n")
    print(f"Next: pulsesmith train {shlex.quote(str(output))} -o model.json")


def _format_clusters(clustering: Clustering) -> str:
    format_row = "{:<11}{:<11}{:>8}{:>11}{:>11}{:>11}".format
    lines = [format_row("cluster", "label", "height", "rise (ns)", "events", "retained")]
    for number, (name, height, rise_time, event_count, retained_count) in enumerate(clustering.clusters, 1):
        lines.append(
            format_row(
                number, name or "-", f"{height:,.0f}", f"{rise_time:.1f}", f"{event_count:,}", f"{retained_count:,}"
            )
        )
    features = clustering.features
    for title, mask in (
        ("clipped", features.is_clipped),
        ("malformed", features.is_malformed),
        ("noise", features.is_noise),
    ):
        if mask.any():
            name, event_count = clustering.labels[mask.argmax()], int(mask.sum())
            lines.append(format_row(title, name or "-", "", "", f"{event_count:,}", f"{event_count if name else 0:,}"))
    return "\n".join(lines)


def _format_decays(decays: Decays) -> str:
    from pulsesmith.labelling.muon_decay import LIFETIME_US

    pairing = "within records" if decays.is_within_records else "by their time stamps"
    return (
        f"Found {len(decays.delays_us):,} pairs of pulses {pairing}, and retained the {len(decays.events) // 2:,} "
        f"that are {decays.delay_range_us[0]:.2f} to {decays.max_retained_delay_us:.2f} µs apart.\n"
        f"Fitted lifetime: {decays.lifetime_us:.2f} ± {decays.lifetime_error_us:.2f} µs "
        f"(free muon: {LIFETIME_US} µs).\n"
        f"Expected fraction of accidental pairs among those retained: {decays.accidental_fraction:.1%}."
    )
