"""The text report of `inspect`."""

from collections.abc import Sequence

import numpy as np

from pulsesmith.data import format_rate
from pulsesmith.data.inspection import Inspection
from pulsesmith.data.read_options import format_list
from pulsesmith.model import Floats

_CHART_HEIGHT, _CHART_WIDTH = 6, 36
_MAX_CHARTED_ENTRIES = 4
_UNLABELLED_HINT = (
    "Replace CLASS with a class name, as in gamma=FILE. If a neutron run also contains gammas, add --mixed neutron.\n"
    "A water Cherenkov run contains all particle classes: label it with `pulsesmith label` first."
)


def format_inspections(inspections: Sequence[Inspection]) -> str:
    """Return the text report of `inspections`, with ASCII charts if there are at most 4 entries."""
    sections = [_format_inspection(inspection, len(inspections) <= _MAX_CHARTED_ENTRIES) for inspection in inspections]
    return "\n\n".join(
        sections + [_UNLABELLED_HINT] * any(len(inspection.labels or ()) < 2 for inspection in inspections)
    )


def _format_inspection(inspection: Inspection, has_charts: bool) -> str:
    rate = (
        format_rate(inspection.sample_rate_hz) if inspection.sample_rate_hz else "not in the file: give --sample-rate"
    )
    has_polarity_mismatch = inspection.stated_polarity not in (None, inspection.polarity)
    flag_summaries = [f"{count:,} {name}" for name, count in inspection.flags.items()]
    report_fields = {
        "Format": inspection.format,
        "Events": f"{inspection.events:,} of {inspection.samples:,} samples",
        "Event rate": inspection.event_rate_hz
        and f"{inspection.event_rate_hz:,.4g} events/s, over {inspection.duration_s:,.4g} s",
        "Sample rate": rate,
        "Repetition": inspection.repeat_count > 1 and _describe_repetition(inspection),
        "ADC": f"{inspection.adc_bits} bits" if inspection.adc_bits else "width not in the file (--adc-bits)",
        "Code step": inspection.volts_per_code
        and f"{inspection.volts_per_code:.5g} (in volts, or in the file's unit if none is named)",
        "Codes": f"{inspection.minimum:,} to {inspection.maximum:,}",
        "Polarity": (inspection.polarity or "none: the records are constant")
        + (f", but the digitizer was set to {inspection.stated_polarity}" if has_polarity_mismatch else ""),
        "Baseline": f"{inspection.baseline:g} codes, noise {inspection.noise:g} codes r.m.s.",
        "Clipped": f"{inspection.clipped:,} of the events ({inspection.clipped / inspection.events:.2%})",
        "Flags": ", ".join(
            flag_summaries + [f"{inspection.fake_events:,} fake events, skipped"] * bool(inspection.fake_events)
        ),
        "Labels": inspection.labels and format_list([f"{count:,} {name}" for name, count in inspection.labels.items()]),
    }
    lines = [f"{name + ':':<13}{value}" for name, value in report_fields.items() if value]
    if has_charts:
        traces = inspection.traces
        pulse_chart = _render_bar_chart(traces.mean, f"Mean pulse, up to {traces.mean.max():.4g}")
        height_chart = _render_bar_chart(
            np.log1p(traces.height_counts), f"Heights up to {traces.height_edges[-1]:.0f}, log. counts"
        )
        lines += [
            "",
            *(
                f"{pulse_line}   {height_line}".rstrip()
                for pulse_line, height_line in zip(pulse_chart, height_chart, strict=True)
            ),
            "",
        ]
    board_prefix = f"board {inspection.board}, " if inspection.board else ""
    return "\n".join(
        [
            f"{inspection.file}, {board_prefix}channel {inspection.channel}",
            *(f"  {line}".rstrip() for line in lines),
            f"  Try: {inspection.next_command}",
        ]
    )


def _describe_repetition(inspection: Inspection) -> str:
    count, rate = inspection.repeat_count, inspection.sample_rate_hz
    effective_rate = format_rate(rate / count) if rate else f"1/{count} of the stored rate"
    repetitions = "twice" if count == 2 else f"{count} times"
    return f"every sample is stored {repetitions}, so the effective rate is {effective_rate}"


def _render_bar_chart(values: Floats, title: str) -> list[str]:
    """Return the lines of an ASCII bar chart of `values`."""
    peaks = np.maximum.reduceat(values, np.arange(_CHART_WIDTH) * len(values) // _CHART_WIDTH)
    half_row_heights = np.rint(2 * _CHART_HEIGHT * peaks / max(peaks.max(), 1e-9)).astype(int)
    rows = [
        "".join(" .#"[level] for level in np.clip(half_row_heights - 2 * row, 0, 2))
        for row in reversed(range(_CHART_HEIGHT))
    ]
    return [*rows, "-" * _CHART_WIDTH, title.ljust(_CHART_WIDTH)]
