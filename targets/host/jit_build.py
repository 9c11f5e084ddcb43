"""Just-in-time compilation of a model's C, which classifies large inputs faster than the reference."""

import tempfile
from contextlib import suppress
from pathlib import Path

from pulsesmith.codegen.c import pipeline
from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Model
from pulsesmith.targets.host.build_cache import build_cached_library
from pulsesmith.targets.host.firmware import Firmware
from pulsesmith.targets.host.target import PORTABLE_C
from pulsesmith.targets.output_directory import Manifest, OutputDirectory
from pulsesmith.testing.vectors import random_records

_TEST_RECORD_COUNT = 32  # Fills the lanes of the widest vectors once.


def build_firmware(model: Model) -> Firmware | None:
    """Return the compiled C of `model`, or None if it cannot be built or differs from the reference."""
    with suppress(PulsesmithError, OSError), tempfile.TemporaryDirectory(prefix="pulsesmith-") as source_directory:
        files = pipeline.render_files(model, "psd", PORTABLE_C)
        for file_name, text in files.items():
            Path(source_directory, file_name).write_text(text, encoding="utf-8")
        manifest = Manifest(target=PORTABLE_C.name, name="psd", sha256=dict.fromkeys(files, ""))
        firmware = Firmware(OutputDirectory(Path(source_directory), manifest, model), builder=build_cached_library)
        test_records = random_records(model, _TEST_RECORD_COUNT)
        if not firmware.selftest() and (firmware(test_records) == model.reference(test_records)).all():
            return firmware
    return None
