"""Building firmware with the Pico SDK, and running it in the rp2040js emulator."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pulsesmith.device.client import Instrument
from pulsesmith.device.status import Status
from pulsesmith.model import Results
from pulsesmith.model.results import STREAM_EVENT
from pulsesmith.targets.mcu.boards.pico import ADC_BLOCK_LENGTH
from tests.support.compilers import run_command
from tests.support.paths import ROOT
from tests.support.requirements import require_tools, skip_or_fail

SCRIPT_DIRECTORY = Path(__file__).parent
TOOL_DIRECTORY = ROOT / ".venv" / "pico"
SDK_DIRECTORY = Path(os.environ.get("PICO_SDK_PATH", TOOL_DIRECTORY / "usr/src/pico-sdk"))
# The emulator is about a hundred times slower than the chip.
RESPONSE_TIMEOUT_S = 120


@dataclass
class EmulatedPico:
    """A running emulator. The other fields describe its last complete acquisition, and are set when it has exited."""

    url: str
    clock_hz: float = 0
    duration_s: float = 0
    sent_byte_count: int = 0
    loads: tuple[float, ...] = ()
    """The fraction of the cycles in which each core was not asleep."""


def _build_node_command(script: str, *arguments: object) -> list[str]:
    require_tools("node")
    if not (TOOL_DIRECTORY / "node_modules/rp2040js").is_dir():
        skip_or_fail("rp2040js is not installed: `make tools` installs it")
    return ["env", f"RP2040JS_PREFIX={TOOL_DIRECTORY}", "node", str(SCRIPT_DIRECTORY / script), *map(str, arguments)]


def configure_build(directory: Path, *cmake_options: str) -> None:
    """Configure the generated `directory` in its subdirectory build, with the Pico SDK and `cmake_options`."""
    require_tools("cmake", "arm-none-eabi-gcc")
    if not SDK_DIRECTORY.is_dir():
        skip_or_fail("the Pico SDK is not installed: `make tools` installs it")
    paths = [f"-DPICO_SDK_PATH={SDK_DIRECTORY}", f"-DPython3_EXECUTABLE={sys.executable}"]
    run_command("cmake", "-B", "build", *paths, *cmake_options, cwd=directory)


def build_uf2(directory: Path, *cmake_options: str) -> Path:
    """Build the generated `directory` with `cmake_options`, and return the image. A second build is incremental."""
    configure_build(directory, *cmake_options)
    run_command("cmake", "--build", "build", cwd=directory)
    return directory / "build" / "psd_instrument.uf2"


@contextmanager
def run_emulated_pico(image: Path, words: NDArray[Any], link: str = "usb") -> Iterator[EmulatedPico]:
    """Run the UF2 `image` with an ADC that outputs `words` in each acquisition. `link` is "usb" or "uart"."""
    words_path = image.with_name("words.bin")
    # The port skips the first block. A parallel ADC's FIFO entry is complete only after the clock edge of a next word.
    np.pad(words, (ADC_BLOCK_LENGTH, 2), mode="edge").astype("<u2").tofile(words_path)
    command = _build_node_command("board.mjs", image, words_path, link)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        pico = EmulatedPico(process.stdout.readline().strip())
        yield pico
        report = json.loads(process.communicate()[0])
    pico.clock_hz, pico.duration_s, pico.sent_byte_count = (
        report[key] for key in ("clock_hz", "duration_s", "sent_bytes")
    )
    pico.loads = tuple(cycles / pico.clock_hz / pico.duration_s for cycles in report["busy_cycles"])


def acquire_events(url: str, sample_count: int) -> tuple[Results, Status]:
    """Acquire from `url` until `sample_count` samples are processed or lost, and return the events and the status."""
    events = [np.empty(0, STREAM_EVENT)]
    with Instrument(url, timeout_s=RESPONSE_TIMEOUT_S) as instrument:
        instrument.start()
        while (status := instrument.get_status()).samples + status.lost_samples < sample_count:
            events += [batch.events for batch in instrument.read_events()]
        instrument.stop()
        while not instrument.is_finished:
            events += [batch.events for batch in instrument.read_events()]
    return np.concatenate(events), status


def count_cycles(directory: Path, chunks: NDArray[Any], arguments: Sequence[str] = ()) -> NDArray[np.int64]:
    """Return the cycles of `psd_classify` of the generated `directory` for each row of `chunks`, run from SRAM.

    `arguments` are additional flags and sources. With -DPUSH_LENGTH=N, each row goes to `psd_stream_push` instead.
    """
    require_tools("arm-none-eabi-gcc")
    flags = ["-mcpu=cortex-m0plus", "-mthumb", "-O2", "-I.", "-ffunction-sections", "-fdata-sections", *arguments]
    link_flags = ["-nostartfiles", "-Wl,--gc-sections,--no-warn-rwx-segments", "-T", SCRIPT_DIRECTORY / "sram.ld"]
    sources = [SCRIPT_DIRECTORY / "count_cycles.c", "psd.c"]
    run_command("arm-none-eabi-gcc", *flags, *link_flags, *sources, "-o", "cycles.elf", cwd=directory)
    run_command("arm-none-eabi-objcopy", "-O", "binary", "cycles.elf", "cycles.bin", cwd=directory)
    (directory / "chunks.bin").write_bytes(len(chunks).to_bytes(4, "little") + chunks.astype("<u2").tobytes())
    command = _build_node_command("count_cycles.mjs", "cycles.bin", "chunks.bin")
    return np.array(json.loads(run_command(*command, cwd=directory)))


def count_push_cycles(directory: Path, words: NDArray[Any], push_length: int) -> NDArray[np.int64]:
    """Return the cycles of each `psd_stream_push` of the generated `directory`, for `push_length` of `words` each."""
    chunks = words[: len(words) // push_length * push_length].reshape(-1, push_length)
    return count_cycles(directory, chunks, [f"-DPUSH_LENGTH={push_length}"])
