"""Export of spectra and rates as N42 and SPE through SpecUtils, and as ROOT through uproot."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, override

import numpy as np

from pulsesmith.analysis.report_data import AnalysisData, RunCounts
from pulsesmith.errors import PulsesmithError
from pulsesmith.io.atomic_write import OutputKind

_SIGNATURE = "pulsesmith_analysis"
_HEAD_BYTES = 4096


class _ExportKind(OutputKind):
    """The libraries write their own headers first, so the signature lies further into the file than usual."""

    @override
    def has_signature(self, path: Path, head: bytes) -> bool:
        with path.open("rb") as stream:
            return self.signature in stream.read(_HEAD_BYTES)


EXPORT_FILE = _ExportKind("an export of `analyze`", _SIGNATURE.encode())


def write_n42(data: AnalysisData, stream: BinaryIO) -> None:
    """Write `data` to `stream` as N42-2012, with a spectrum for each class of the run and of the background run.

    Raises:
        PulsesmithError: The live time is unknown.
    """
    _write_spectrum_file(data, stream, "N42_2012", list(data.counts), has_background=True)


def write_spe(data: AnalysisData, stream: BinaryIO) -> None:
    """Write the gamma spectrum of `data` to `stream` as IAEA SPE, which holds only one spectrum.

    A model without a gamma class gives the spectrum of its first class.

    Raises:
        PulsesmithError: The live time is unknown.
    """
    _write_spectrum_file(data, stream, "SpeIaea", [data.gamma_class or next(iter(data.counts))], has_background=False)


def _make_identifiers(data: AnalysisData) -> dict[str, str]:
    """Return a distinct name for each class that is valid in XML and in ROOT."""
    are_names_alphanumeric = all(re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", name) for name in data.counts)
    return {
        name: name if are_names_alphanumeric else f"class{label}_{re.sub(r'[^A-Za-z0-9]', '_', name)}"
        for label, name in enumerate(data.counts)
    }


def _list_remarks(data: AnalysisData) -> list[str]:
    """Return the results that the spectrum formats have no field for, each as `key=value`."""
    remarks = [_SIGNATURE, f"model={data.model}", f"energy_unit={data.spectra.unit.replace(' ', '_')}"]
    for name, identifier in _make_identifiers(data).items():
        remarks.append(f"{identifier}.counts={data.counts[name]}")
        if data.rates:
            low, high = data.rates[name].interval_hz
            remarks += [
                f"{identifier}.rate_hz={data.rates[name].value_hz:.6g}",
                f"{identifier}.interval_hz={low:.6g},{high:.6g}",
            ]
    return remarks


def _write_spectrum_file(
    data: AnalysisData, stream: BinaryIO, format_name: str, class_names: Sequence[str], *, has_background: bool
) -> None:
    import SpecUtils

    if data.live_time_s is None:
        raise PulsesmithError("N42 and SPE files need a live time, but the input has none: give --live-time SECONDS")
    spectra, identifiers = data.spectra, _make_identifiers(data)
    runs: list[tuple[RunCounts, dict[str, tuple[int, ...]], Any]] = [
        (data, spectra.counts, SpecUtils.SourceType.Foreground)
    ]
    if has_background and data.background and spectra.background_counts:
        runs.append((data.background, spectra.background_counts, SpecUtils.SourceType.Background))
    # Both formats require a start time, which recordings do not store.
    export_time = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
    file = SpecUtils.SpecFile()
    for sample_number, (run, class_spectra, source_type) in enumerate(runs, start=1):
        live_time_s = run.live_time_s or 0
        for name in class_names:
            counts = [float(count) for count in class_spectra[name]]
            measurement = SpecUtils.Measurement.new()
            measurement.setGammaCounts(counts, live_time_s, max(run.real_time_s or 0, live_time_s))
            coefficients = [spectra.first_edge, spectra.bin_width]
            measurement.setEnergyCalibration(SpecUtils.EnergyCalibration.fromPolynomial(len(counts), coefficients))
            measurement.setDetectorName(identifiers[name])
            measurement.setSampleNumber(sample_number)
            measurement.setSourceType(source_type)
            measurement.setStartTime(export_time)
            if sample_number == 1 and name == class_names[0]:
                measurement.setRemarks(_list_remarks(data))
            if name.casefold().startswith("neutron"):
                measurement.setNeutronCounts([float(run.counts[name])], live_time_s)
            file.addMeasurement(measurement, False)
    file.setInstrumentModel(_SIGNATURE)
    file.cleanupAfterLoad(DontChangeOrReorderSamples=True, RebinToCommonBinning=False, ReorderSamplesByTime=False)
    # The library does not report a failed write, so it writes to memory first.
    content = io.BytesIO()
    detector_names = [identifiers[name] for name in class_names]
    file.writeToStream(
        content, file.sampleNumbers(), detector_names, getattr(SpecUtils.SaveSpectrumAsType, format_name)
    )
    stream.write(content.getvalue())


def write_root(data: AnalysisData, stream: BinaryIO) -> None:
    """Write the histograms of `data` to `stream` as ROOT, with its counts and rates in the TTree `rates`."""
    import uproot

    spectra, series, identifiers = data.spectra, data.time_series, _make_identifiers(data)
    # uproot reads back what it writes, which the output stream does not allow.
    with Path(stream.name).open("r+b") as file, uproot.recreate(file) as root:
        root[_SIGNATURE] = " ".join(_list_remarks(data)[1:])
        for name, identifier in identifiers.items():
            edges = spectra.first_edge + spectra.bin_width * np.arange(len(spectra.counts[name]) + 1)
            root[f"spectrum_{identifier}"] = np.array(spectra.counts[name], float), edges
            if spectra.background_counts:
                root[f"background_{identifier}"] = np.array(spectra.background_counts[name], float), edges
            if series:
                root[f"counts_vs_time_{identifier}"] = np.array(series.counts[name], float), np.array(series.edges_s)
        if data.psd.counts:
            root["psd"] = (
                np.array(data.psd.counts, float),
                np.array(data.psd.energy_edges),
                np.array(data.psd.score_edges),
            )
        columns = {"label": np.arange(len(data.counts)), "counts": np.array(list(data.counts.values()))}
        if data.rates:
            rows = np.array(
                [(rate.value_hz, *rate.interval_hz, data.live_time_s) for rate in data.rates.values()], float
            )
            columns |= dict(zip(("value_hz", "low_hz", "high_hz", "live_time_s"), rows.T.copy(), strict=True))
        root.mktree("rates", {name: column.dtype for name, column in columns.items()}).extend(columns)
