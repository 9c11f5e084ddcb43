"""The output types of reports and plots. Validating their paths does not import matplotlib."""

from pathlib import Path
from typing import TYPE_CHECKING

from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import OutputKind, PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REPORT_FILE = OutputKind("a pulsesmith report", b'<meta name="generator" content="pulsesmith')
PLOT_FILE = OutputKind("a pulsesmith plot", b"Software\0pulsesmith")


def get_report_kind(path: PathLike, json_kind: OutputKind) -> OutputKind:
    """Return `json_kind` if `path` ends in .json, and the type of an HTML report otherwise."""
    return json_kind if Path(path).suffix.lower() == ".json" else REPORT_FILE


def validate_plot_path(path: PathLike, force: bool) -> None:
    """Raise `PulsesmithError` if `path` does not end in .png, or is a file that may not be replaced given `force`."""
    if Path(path).suffix.lower() != ".png":
        raise PulsesmithError(f"{path}: the file name of a plot must end in .png")
    PLOT_FILE.validate_path(path, force)


def save_plot(figure: Figure, path: PathLike, force: bool, dpi: int = 110) -> None:
    """Write a PNG file with the signature that lets a later plot replace it.

    Args:
        figure: The plot.
        path: The output file.
        force: Whether to replace a file that is not a pulsesmith plot.
        dpi: The resolution in pixels per inch.

    Raises:
        PulsesmithError: `path` may not be replaced, or cannot be written.
    """
    with PLOT_FILE.open(path, force) as stream:
        figure.savefig(stream, format="png", dpi=dpi, metadata={"Software": "pulsesmith"})
