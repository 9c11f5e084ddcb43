"""The HTML page of `compare`."""

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pulsesmith.comparison.results import METHOD_TITLES, SAMPLING_TITLES, Comparison, MethodResult, ResultTable
from pulsesmith.comparison.sweeps import SWEEPS
from pulsesmith.evaluation.methods.conventional import CONVENTIONAL_METHODS
from pulsesmith.evaluation.page import create_figure, render_page

# More curves than this cannot be distinguished in one figure.
_MAX_CURVE_COUNT = 9


def render_comparison(comparison: Comparison) -> str:
    """Return the HTML page of `comparison`: each table, with ROC curves or with plots against a sweep's levels."""
    sections = [(table, _plot_table(comparison, table)) for table in comparison.tables]
    context = {"comparison": comparison, "sections": sections, "sampling_titles": SAMPLING_TITLES}
    return render_page("compare.html.j2", context)


def _plot_table(comparison: Comparison, table: ResultTable) -> list[tuple[Figure, str]]:
    """Return the figures of `table`, each with its alternative text."""
    if table.name in SWEEPS:
        return [(_plot_sweep(comparison, table), f"{table.title}: AUC and accuracy of each method at each level")]
    figures = []
    for condition, rows in table.rows_by_condition.items():
        title = f"ROC curves at {comparison.describe_condition(condition)}"
        row_groups = _group_rows([row for row in rows if not row.failure])
        figures += [(_plot_roc_curves(row_group, title), title) for row_group in row_groups if row_group]
    return figures


def _group_rows(rows: list[MethodResult]) -> list[list[MethodResult]]:
    """Split too many rows into the networks and the conventional methods. The default model is in both groups."""
    if len(rows) <= _MAX_CURVE_COUNT:
        return [rows]
    return [
        [row for row in rows if row.method not in CONVENTIONAL_METHODS],
        [row for row in rows if row.method in CONVENTIONAL_METHODS or row.method == "default"],
    ]


def _plot_roc_curves(rows: list[MethodResult], title: str) -> Figure:
    figure = create_figure(4.3)
    panels = figure.subplots(1, len(SAMPLING_TITLES))
    for axes, (sampling, heading) in zip(panels, SAMPLING_TITLES.items(), strict=True):
        for row in rows:
            _plot_method_line(axes, row.method, row.tallies[sampling].efficiency, row.tallies[sampling].rejection)
        axes.set(title=heading, xlabel="signal efficiency", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    panels[0].set(ylabel="background rejection")
    _add_legend_and_title(figure, title)
    return figure


def _plot_sweep(comparison: Comparison, table: ResultTable) -> Figure:
    figure, conditions = create_figure(6.4), list(table.rows_by_condition)
    if table.name == "rate":
        tick_labels = [comparison.describe_condition(condition).replace(" ", "\n") for condition in conditions]
    else:
        tick_labels = ["none", *(f"{condition.level:g}" for condition in conditions[1:])]
    panels = figure.subplots(2, len(SAMPLING_TITLES), sharex=True)
    for (auc_axes, accuracy_axes), (sampling, heading) in zip(panels.T, SAMPLING_TITLES.items(), strict=True):
        for method in dict.fromkeys(row.method for row in table.rows):
            level_metrics = [row.tallies.get(sampling) for row in table.rows if row.method == method]
            for axes, metric_name in ((auc_axes, "auc"), (accuracy_axes, "accuracy")):
                values = np.array([metrics and getattr(metrics, metric_name) for metrics in level_metrics], dtype=float)
                _plot_method_line(axes, method, list(range(len(values))), values.tolist(), ".")
        auc_axes.set(title=heading)
        accuracy_axes.set(xlabel=SWEEPS[table.name].axis_title, xticks=range(len(tick_labels)), xticklabels=tick_labels)
    panels[0, 0].set(ylabel="AUC")
    panels[1, 0].set(ylabel="accuracy")
    _add_legend_and_title(figure, table.title)
    return figure


def _plot_method_line(axes: Axes, method: str, x_values: list[float], y_values: list[float], marker: str = "") -> None:
    """Plot a line in the style of `method`, which is the same in every figure."""
    title = METHOD_TITLES[method]
    if method == "default":
        axes.plot(x_values, y_values, color="black", linewidth=2.2, marker=marker, label=title, zorder=1)
        return
    color = matplotlib.color_sequences["tab10"][(list(METHOD_TITLES).index(method) - 1) % 10]
    line_style = "--" if method in CONVENTIONAL_METHODS else "-"
    axes.plot(x_values, y_values, color=color, linestyle=line_style, linewidth=1.3, marker=marker, label=title)


def _add_legend_and_title(figure: Figure, title: str) -> None:
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, fontsize="small")
    figure.suptitle(title)
