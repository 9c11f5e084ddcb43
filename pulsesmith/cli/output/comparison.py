"""The tables that `compare` prints."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulsesmith.comparison.results import Comparison, MethodResult, ResultTable

_TITLE_WIDTH = 25


def format_comparison(comparison: Comparison, output_path: Path | None) -> str:
    """Return the tables of `comparison` with their legend, and a last line that names `output_path` if it is given."""
    lines = [comparison.summary, *(f"Warning: {warning}" for warning in comparison.warnings), *comparison.notes]
    for table in comparison.tables:
        lines += ["", *_format_table(comparison, table)]
    lines += [
        "",
        f"By energy: the {comparison.signal} events with the lowest pulse heights, and the {comparison.background} "
        "events with the highest.",
        "By crossing: the events nearest to the cut of tuned charge comparison.",
        "FoM, upper: the figure of merit of all test events, and of the upper half by pulse height, "
        "if two Gaussians fit.",
        f"Eff.: the {comparison.signal} efficiency at 1% leakage.",
    ]
    if output_path:
        lines += ["", f"Wrote {output_path}"]
    return "\n".join(lines)


def create_step_logger() -> Callable[[str, float], None]:
    """Return a progress callback that prints each step's name once to stderr, for use without a progress bar."""
    logged_steps = set()

    def log_step(step_name: str, _fraction: float) -> None:
        if step_name not in logged_steps:
            logged_steps.add(step_name)
            print(step_name, file=sys.stderr)

    return log_step


def _format_table(comparison: Comparison, table: ResultTable) -> list[str]:
    counts = comparison.samplings
    headings = (f"all {counts['all']:,}", f"{counts['energy']:,} by energy", f"{counts['crossing']:,} by crossing")
    sampling_columns = f"{'errors':>9}{'acc. %':>8}{'AUC':>6}"
    lines = [
        table.title.ljust(_TITLE_WIDTH) + "".join(heading.rjust(len(sampling_columns)) for heading in headings),
        " " * _TITLE_WIDTH + sampling_columns * len(headings) + f"{'FoM':>7}{'upper':>6}{'eff. %':>8}",
    ]
    for condition, rows in table.rows_by_condition.items():
        if table.name != "methods":
            lines.append(f"-- {comparison.describe_condition(condition)}")
        lines += [row.title.ljust(_TITLE_WIDTH) + _format_metrics(row) for row in rows]
    return lines


def _format_metrics(row: MethodResult) -> str:
    if row.failure:
        return f"   failed: {row.failure}"
    cells = []
    for metrics in row.tallies.values():
        cells += [f"{metrics.errors:>9,}", _format_cell(metrics.accuracy, 8, 2, 100), _format_cell(metrics.auc, 6, 3)]
    cells += [_format_cell(row.fom, 7, 2), _format_cell(row.fom_tall, 6, 2)]
    cells.append(_format_cell(row.efficiency_at_1_percent, 8, 1, 100))
    if row.rejected:
        cells.append(f"  ({row.rejected:,} rejected)")
    return "".join(cells)


def _format_cell(value: float | None, width: int, decimal_count: int, scale: int = 1) -> str:
    return ("-" if value is None else f"{scale * value:.{decimal_count}f}").rjust(width)
