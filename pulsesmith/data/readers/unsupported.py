"""Formats that are recognised by their signature but not read, so that their headers are never parsed as samples."""

import re
from typing import Never

from pulsesmith.data.paths import strip_compression_suffix
from pulsesmith.data.readers import text
from pulsesmith.data.readers.base import DataFile, Format, NoPulsesError

_EXPORT_HINT = "export the waveforms as CSV"
_CONVERT_HINT = "convert the waveforms to HDF5, Parquet or .npy"
_EXTRACT_HINT = "extract it first, or compress it with gzip, bzip2 or xz"
_SIGNATURES = (
    (rb"LArI", "a Struck SIS3316 file from llamaDAQ", "convert it to LH5 with legend-daq2lh5"),
    (rb"EHDR.{20}(C00\d|.{4096}C00\d)", "a DRS4 file from software before version 5", _CONVERT_HINT),
    (rb"DRS[^2]TIME", "a WaveDREAM or other DRS file of an unknown version", _CONVERT_HINT),
    (rb"data_abcd_\w+_s\d+ |(status|events)_\w+_s\d+ ", "an ABCD raw .adr file", "extract an .adw file with adr2adw"),
    (rb"\xa5\xa5\xa4\x01|\xa5\xa5\x38\0(DS|MSO)|[\xa1\xa5]\xa5\0\0", "a Rigol .wfm file", _EXPORT_HINT),
    (rb"\x01\xff\xff\xff.{4}(DS|MSO)", "a Rigol .wfm file", _EXPORT_HINT),
    (rb".{0,3}LLWFM", "a Tektronix .wfm file in the LLWFM layout", _EXPORT_HINT),
    (rb"%WDF", "a Yokogawa .wdf file", _EXPORT_HINT),
    (rb"TDSh.{4}\x69\x12\0\0", "a TDMS index file", "give the .tdms file"),
    (rb"\0\x80MI", "a MIDAS event file", _CONVERT_HINT),
    (rb"\x0e\x03\x13\x01", "an HDF4 file", _CONVERT_HINT),
    (rb"CDF[\x01\x02\x05]\0\0\0", "a netCDF 3 file", _CONVERT_HINT),
    (rb"SIMPLE  = ", "a FITS file", _CONVERT_HINT),
    (rb"ARROW1\0\0", "an Arrow or Feather file", _CONVERT_HINT),
    (rb"SQLite format 3\0", "an SQLite database", _CONVERT_HINT),
    (
        rb"\x80[\x04\x05]\x95.{4}\0{4}|\x80[\x02\x03]c(numpy|pandas)",
        "a Python pickle, which can run code",
        _CONVERT_HINT,
    ),
    (rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an Excel .xls or other Office file", _EXPORT_HINT),
    (rb"fLaC[\0\x80]\0\0\x22|OggS\0\x02|FORM.{4}AIF[FC]", "a FLAC, Ogg or AIFF audio file", "convert it to WAV"),
    (rb"\x89PNG\r\n|\xff\xd8\xff.{3}(JFIF|Exif)|%PDF-\d", "an image or a PDF document", _EXPORT_HINT),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _EXTRACT_HINT),
    (rb"\x04\x22\x4d\x18", "an LZ4 archive", _EXTRACT_HINT),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _EXTRACT_HINT),
    (rb"Rar!\x1a\x07", "a RAR archive", _EXTRACT_HINT),
    (rb".{257}ustar[\0 ]", "a tar archive", "extract it first"),
)
# Binary files that have no signature, or a signature that their reader does not support.
_SUFFIXES = {
    ".ade": ("an ABCD events file, which has no waveforms", "give the run's .adw file"),
    ".isf": ("a Tektronix .isf file that is corrupt or has no preamble keys", _EXPORT_HINT),
    ".trc": ("a .trc file that is corrupt or has no LeCroy descriptor", _EXPORT_HINT),
    ".wfm": ("a .wfm file that is corrupt or has no Tektronix signature", _EXPORT_HINT),
    ".psdata": ("a PicoScope .psdata file", _EXPORT_HINT),
}


def _identify_format(file: DataFile) -> tuple[str, str] | None:
    """Return the format's description and the advice for it."""
    for signature, description, hint in _SIGNATURES:
        if re.match(signature, file.head, re.DOTALL):
            return description, hint
    return None if text.is_text(file.head[:4096]) else _SUFFIXES.get(strip_compression_suffix(file.path).suffix.lower())


def _reject_file(file: DataFile) -> Never:
    description, hint = _identify_format(file) or ("", "")
    raise NoPulsesError(f"the file is {description}; this format is unsupported: {hint}")


UNSUPPORTED = Format(
    "unsupported",
    lambda file: _identify_format(file) is not None,
    _reject_file,
    accepts_sample_columns=True,
    needs_decompressed_copy=False,
)
