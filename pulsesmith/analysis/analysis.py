"""The result of `analyze`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, Self

from pulsesmith.analysis import export
from pulsesmith.analysis.measurement import RunMeasurement
from pulsesmith.analysis.report_data import AnalysisData
from pulsesmith.analysis.summary import build_summary, build_warnings, format_rate_interval
from pulsesmith.errors import PulsesmithError, require_extra
from pulsesmith.io.atomic_write import OutputKind, PathLike
from pulsesmith.io.notebook import embed_page
from pulsesmith.io.report_files import REPORT_FILE

_FORMAT_NAME = "pulsesmith-analysis"
_OUTPUT_KINDS = {
    ".html": REPORT_FILE,
    ".htm": REPORT_FILE,
    ".json": OutputKind("a pulsesmith analysis", f'"format": "{_FORMAT_NAME}"'.encode()),
    ".n42": export.EXPORT_FILE,
    ".spe": export.EXPORT_FILE,
    ".root": export.EXPORT_FILE,
}


def validate_output_path(path: PathLike, force: bool) -> OutputKind:
    """Return the output type that the suffix of `path` selects.

    Raises:
        PulsesmithError: The suffix is unsupported, or `path` is another kind of file and `force` is false.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in _OUTPUT_KINDS:
        raise PulsesmithError(f"{path}: the output's suffix is {suffix!r}; use .html, .json, .n42, .spe or .root")
    if suffix == ".root":
        require_extra("root", "writing .root", "uproot")
    _OUTPUT_KINDS[suffix].validate_path(path, force)
    return _OUTPUT_KINDS[suffix]


class Analysis(AnalysisData):
    """The counts, rates and spectra of a run, as returned by `analyze`.

    `print(analysis)` shows the warnings and the summary, and a notebook displays the whole page. The attributes are the
    keys of the JSON.

    Attributes:
        counts: The accepted events of each class. `rejected` has the other events by reason.
        live_time_s: The live time, or None if it is unknown.
        rates: For each class, its net `value_hz`, its 95% `interval_hz`, and `is_significant`; or None.
        leakage: For each class other than the gammas, the expected fraction of gammas that get its label.
        gamma_band: The shift of the gamma band since training, or None if it cannot be measured.
        background: The counts and times of the background run, or None.
        spectra: The spectrum of each class.
        time_series: The counts and rates against time, or None without time stamps.
        psd: The 2-D histogram of score against energy.
    """

    @classmethod
    def from_measurement(cls, measurement: RunMeasurement) -> Self:
        """Return the results of `measurement`, with their summary and warnings."""
        data = measurement.build_data()
        sentences: dict[str, Any] = {
            "summary": tuple(build_summary(data)),
            "warnings": tuple(build_warnings(measurement.model, data)),
        }
        return cls.model_construct(**dict(data) | sentences)

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the JSON: the key `format`, and one key for each attribute."""
        return {"format": _FORMAT_NAME, **self.model_dump(mode="json")}

    def to_json(self) -> str:
        """Return the JSON, with one line for each key."""
        lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in self.to_dict().items())
        return "{\n" + ",\n".join(lines) + "\n}"

    def to_html(self) -> str:
        """Return one HTML page with embedded figures, which needs no other file."""
        from pulsesmith.analysis import figures  # matplotlib is slow to import.
        from pulsesmith.evaluation.page import render_page

        context = {"analysis": self, "figures": figures, "format_rate_interval": format_rate_interval}
        return render_page("analysis.html.j2", context)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the results to a file. An earlier output of the same format is replaced.

        Args:
            path: The output file, whose suffix selects the format: .html, .json, .n42, .spe or .root.
            force: Whether to replace another kind of file.

        Raises:
            PulsesmithError: The suffix is unsupported, N42 or SPE lacks a live time, or `path` cannot be written.
        """
        writers: dict[str, Callable[[BinaryIO], object]] = {
            ".json": lambda stream: stream.write(f"{self.to_json()}\n".encode()),
            ".n42": lambda stream: export.write_n42(self, stream),
            ".spe": lambda stream: export.write_spe(self, stream),
            ".root": lambda stream: export.write_root(self, stream),
        }
        write_content = writers.get(
            Path(path).suffix.lower(), lambda stream: stream.write(self.to_html().encode(errors="replace"))
        )
        with validate_output_path(path, force).open(path, force) as stream:
            write_content(stream)

    def _repr_html_(self) -> str:
        return embed_page(self.to_html())

    def __str__(self) -> str:
        return "\n".join([*(f"Warning: {warning}" for warning in self.warnings), *self.summary])

    def __repr__(self) -> str:
        return f"<Analysis of {self.events:,} events with model {self.model}>"
