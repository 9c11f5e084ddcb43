"""The tables of a comparison: which methods run under which conditions."""

from collections.abc import Iterable
from typing import NamedTuple

from pulsesmith.comparison.results import METHOD_TITLES
from pulsesmith.comparison.sweeps import NOMINAL_CONDITION, SWEEPS, Condition, SweepSelection, expand_sweeps
from pulsesmith.errors import PulsesmithError, require_choice

type TableEntry = tuple[Condition, str]
"""A condition and the name of a method."""

_DEFAULT_SWEEP_METHODS = ("fdpm-nonlinear", "fdpm-linear", "fci", "charge-comparison", "energy")
# The rows of tables 1 and 3 of Ai et al.
_PAPER_SUBSAMPLINGS = (1, 2, 5, 10)
_PAPER_NOISE_LEVELS_DB = (40.0, 30.0)
_TABLE_1_METHODS = (
    "fci",
    "fdpm-nonlinear",
    "fdpm-linear",
    "nonlinear-no-fft",
    "linear-no-fft",
    "linear-no-norm",
    "energy",
)
_TABLE_1_NOISE_METHODS = ("fci", "fdpm-nonlinear", "fdpm-linear", "energy")
_TABLE_3_METHODS = ("cnn", "lstm", "charge-comparison", "zero-crossing", "pcnn", "ladder-gradient", "fga", "feps")


class TablePlan(NamedTuple):
    """A table whose rows are yet to be computed."""

    name: str
    title: str
    entries: list[TableEntry]


def plan_tables(methods: str | Iterable[str] | None, sweeps: SweepSelection, paper_tables: bool) -> list[TablePlan]:
    """Plan the tables of a comparison.

    Args:
        methods: Names that replace a table's default methods. For the tables of Ai et al. they only filter the rows.
        sweeps: The sweeps, each of which adds a table.
        paper_tables: Whether tables 1 and 3 of Ai et al. replace the table of all methods.

    Returns:
        The tables that have at least one row.

    Raises:
        PulsesmithError: A method, sweep or level is invalid, or a method is in none of the tables.
    """
    selected_methods = None if methods is None else _parse_method_names(methods)
    sweep_conditions = expand_sweeps(sweeps)

    def plan_table(name: str, title: str, conditions: list[Condition], table_methods: Iterable[str]) -> TablePlan:
        row_methods = [method for method in table_methods if selected_methods is None or method in selected_methods]
        return TablePlan(name, title, [(condition, method) for condition in conditions for method in row_methods])

    if paper_tables:
        for method in selected_methods or ():
            if method not in _TABLE_1_METHODS + _TABLE_3_METHODS and not sweep_conditions:
                raise PulsesmithError(
                    f"--paper-tables has no row for --methods {method}: omit that method or --paper-tables"
                )
        rate_conditions = [Condition(factor) for factor in _PAPER_SUBSAMPLINGS]
        noise_conditions = [
            Condition(factor, "white", level) for factor in _PAPER_SUBSAMPLINGS for level in _PAPER_NOISE_LEVELS_DB
        ]
        plans = [
            plan_table("table-1-rates", "Table 1, sample rates", rate_conditions, _TABLE_1_METHODS),
            plan_table("table-1-noise", "Table 1, white noise", noise_conditions, _TABLE_1_NOISE_METHODS),
            plan_table("table-3", "Table 3", rate_conditions[-1:], _TABLE_3_METHODS),
        ]
    else:
        plans = [plan_table("methods", "Methods", [NOMINAL_CONDITION], selected_methods or METHOD_TITLES)]
    for name, conditions in sweep_conditions.items():
        plans.append(plan_table(name, SWEEPS[name].title, conditions, selected_methods or _DEFAULT_SWEEP_METHODS))
    return [plan for plan in plans if plan.entries]


def _parse_method_names(methods: str | Iterable[str]) -> list[str]:
    text = methods if isinstance(methods, str) else " ".join(methods)
    names = text.lower().replace("_", "-").replace(",", " ").split()
    for name in names or [""]:
        require_choice("--methods", name, [*METHOD_TITLES, "all"])
    return list(METHOD_TITLES if "all" in names else dict.fromkeys(names))
