"""An archive of LAGO files and its models, for the tests of batch classification."""

import bz2
import sys
from pathlib import Path

import numpy as np

import pulsesmith as ps
from tests.support import writers
from tests.support.models import make_spectrum_model
from tests.support.workloads import make_two_classes

MODEL = make_spectrum_model()
STATION_MODEL = MODEL.model_copy(update={"input": MODEL.input.model_copy(update={"sample_rate_hz": 125e6})})
RECORDS = make_two_classes(96)["fast"]
CHECKPOINT_DIRECTORY = Path("e.csv.pulsesmith-unfinished")
CLASSIFY_COMMAND = "classify station.json lago --channel 0 -o e.csv"
CLASSIFY_ARGV = [sys.executable, "-m", "pulsesmith", *CLASSIFY_COMMAND.split()]


def encode_archive_file(file_index, records=None):
    """Return a compressed LAGO file that starts `3 * file_index` hours into the run, by default with four records."""
    content = writers.encode_lago(RECORDS[4 * file_index % 48 :][:4] if records is None else records)
    return bz2.compress(content.replace(b"1577926800", b"%d" % (1577926800 + 3 * 3600 * file_index)), 1)


def write_archive_file(file_index, content=None):
    """Write `content`, by default that of `encode_archive_file`, as file `file_index` of the archive."""
    Path(f"lago/h{file_index}.dat.bz2").write_bytes(encode_archive_file(file_index) if content is None else content)


def extend_archive():
    """Extend the archive to 60 files, so that a run can be interrupted, and return the expected CSV table."""
    content = encode_archive_file(0, np.resize(RECORDS, (100, 256)))
    for file_index in range(12, 60):
        write_archive_file(file_index, content)
    ps.classify(STATION_MODEL, "lago", channel=0, output="expected.csv", jobs=1)
    return Path("expected.csv").read_bytes()


def list_checkpoints():
    """Return the complete checkpoints of `CLASSIFY_COMMAND`."""
    return list(CHECKPOINT_DIRECTORY.glob("*.pulsesmith"))
