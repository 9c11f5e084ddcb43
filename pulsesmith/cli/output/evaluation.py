"""The text that `evaluate` prints."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulsesmith.evaluation.report.evaluation import Evaluation


def format_evaluation(evaluation: Evaluation, output_path: Path | None) -> str:
    """Return the warnings and the summary of `evaluation`, and a last line on the full report at `output_path`."""
    footer = f"Wrote {output_path}" if output_path else "For the full report, add -o report.html"
    return f"{evaluation}\n\n{footer}"
