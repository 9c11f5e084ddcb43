"""The output files of `evaluate` and `compare`: JSON if the name ends in .json, and otherwise HTML."""

from typing import Protocol

from pulsesmith.data.output_guard import protect_inputs
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.io.report_files import get_report_kind


class Report(Protocol):
    """A result that can be rendered in both formats."""

    def to_json(self) -> str:
        """Return the report as JSON."""

    def to_html(self) -> str:
        """Return the report as a self-contained HTML page."""


def validate_report_path(path: PathLike | None, json_kind: OutputKind, force: bool, *inputs: object) -> None:
    """Check that a report can be written, before it is computed.

    Args:
        path: The output file. None is always valid.
        json_kind: Identifies an existing JSON report of the same command.
        force: Whether a file that is not such a report may be replaced.
        *inputs: The command's inputs, as for `protect_inputs`.

    Raises:
        PulsesmithError: `path` is an input, is not writable, or may not be replaced.
    """
    if path is not None:
        protect_inputs(path, *inputs)
        get_report_kind(path, json_kind).validate_path(path, force)


def save_report(report: Report, path: PathLike, json_kind: OutputKind, force: bool) -> None:
    """Write `report` to `path` atomically. `json_kind`, `force` and the errors are as for `validate_report_path`."""
    kind = get_report_kind(path, json_kind)
    with kind.open(path, force) as stream:
        text = report.to_json() + "\n" if kind is json_kind else report.to_html()
        stream.write(text.encode(errors="replace"))  # The text can contain a file name that is not valid Unicode.
