"""The interface of a target, and the results of running its firmware."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from pulsesmith.model import Model, Records, Results
from pulsesmith.targets.output_directory import OutputDirectory

type Files = Mapping[str, str | bytes]


@dataclass(frozen=True)
class Cost:
    """The resources that the classifier uses. A value that the target cannot measure is None."""

    instructions: int | None = None
    """The maximum over all events, from the function's first instruction to its return."""
    flash_bytes: int | None = None
    ram_bytes: int | None = None
    """Stack and static data, without the caller's record."""
    stream_flash_bytes: int | None = None
    """The flash of a build that takes a stream: the front end and the classifier."""
    stream_ram_bytes: int | None = None
    """That build's stack and one `psd_stream_t`, without the caller's words and events."""
    lut: int | None = None
    ff: int | None = None
    dsp: int | None = None
    bram: float | None = None
    """In blocks of 36 kbit."""
    latency_clocks: int | None = None
    """The maximum from the input of the last required sample to the output of the decision."""
    stream_latency_clocks: int | None = None
    """The latency behind a front end, which delays a record's samples until its trigger."""
    interval_clocks: int | None = None
    """The initiation interval: from one record to the next at the core's maximum input rate."""
    idle_instructions: float | None = None
    """The front end's instructions per sample between pulses, in blocks of 256 samples."""
    batch_instructions: int | None = None
    """The maximum instructions per record in a batch of 64 records."""
    cycles: int | None = None
    """The maximum processor cycles for one record, by the cycle counter of a connected instrument."""


class Comparison(NamedTuple):
    """Two arrays that must be equal, with one row for each event."""

    description: str
    """A plural noun phrase for the rows, which is their key in `Verification.also_compared`."""
    actual: NDArray[Any]
    expected: NDArray[Any]


@dataclass(frozen=True)
class RunResult:
    """The output of built firmware for a batch of records."""

    results: Results
    selftest_failures: int = 0
    cost: Cost = field(default_factory=Cost)
    extra_comparisons: Sequence[Comparison] = ()
    """Additional outputs, such as a network's logits or the events of a stream."""


class Runner(Protocol):
    """Built firmware."""

    ran_on: str
    """The machine or emulator, and the compiler."""

    def __call__(self, records: Records) -> RunResult:
        """Return the firmware's output for `records`. Raise `PulsesmithError` if it crashes or hangs."""


@dataclass(frozen=True)
class GenerateRequest:
    """The validated arguments of `generate`."""

    target: Target
    model: Model
    name: str
    board: str | None = None
    loadable: bool = False
    clock: float | str | None = None
    samples_per_clock: int | None = None
    reuse_factor: int | None = None
    event_rate: float | str | None = None
    multipliers: str | None = None
    verilog: bool = False


@dataclass(frozen=True)
class Target:
    """One value of `--target`."""

    name: str
    description: str
    run_environment: str
    """Where `verify` runs the firmware, as the end of a sentence."""
    render_files: Callable[[GenerateRequest], Files]
    """Returns the content of each file, by its relative path."""
    build: Callable[[OutputDirectory, Path], Runner]
    """Builds a generated directory in a temporary build directory."""
    options: tuple[str, ...] = ()
    """The optional fields of `GenerateRequest` that the target supports."""
    has_stable_interface: bool = False
    """Whether the harness uses only a documented interface, so that it also verifies an earlier release's code."""
    max_random_samples: int = 2**25
    """The default maximum of samples in the random records of `verify`. A slow simulator has a lower one."""
    max_worst_case_samples: int = 2**40
    """The maximum of samples in the worst cases. Above it, `verify` subsamples the worst cases."""
    estimate_slowdown: Callable[[OutputDirectory], float] = lambda _: 1
    """Returns the time per sample of a directory's firmware, relative to the target's typical time."""
    summarize: Callable[[OutputDirectory], Sequence[str]] = lambda _: ()
    """Returns sentences that describe what `generate` selected for a directory."""
