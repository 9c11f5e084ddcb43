"""CPU time and peak memory of each command, on 100 to 1,000,000 simulated events. Linux only.

Linear algebra gets one thread, so that other load on the machine has little effect on the times.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tests.support.paths import ROOT

EVENT_COUNTS = (100, 100_000, 1_000_000)
# A slow command first runs on this many events, from which the time for larger inputs is extrapolated.
PROBE_EVENT_COUNT = 1000
COUNTS_WITH_PROBE = (PROBE_EVENT_COUNT, *EVENT_COUNTS)
STREAM_SAMPLES_PER_EVENT = 500
# The models and targets of the manual's table. `--all` measures the others too.
DEFAULT_MODELS = ("auto", "mlp")
DEFAULT_TARGETS = ("c", "cortex-m4", "micropython", "hls", "vhdl")


class Step(NamedTuple):
    """A command line, in which N is replaced by the event count, and SAMPLES by the length of a stream."""

    title: str
    command_line: str
    event_counts: tuple[int, ...] = EVENT_COUNTS


class Timing(NamedTuple):
    command_seconds: float
    function_seconds: float
    peak_megabytes: float


def measure_usage() -> tuple[float, float]:
    """Return the CPU seconds of this process and its subprocesses, and the peak MB of any one of them."""
    usages = [resource.getrusage(scope) for scope in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    rows = [(usage.ru_utime + usage.ru_stime, usage.ru_maxrss) for usage in usages]
    # getrusage omits a subprocess that is still running, as the TensorFlow worker is.
    for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        peak_kilobytes = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[:1]
        rows.append((sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), sum(map(int, peak_kilobytes))))
    return sum(row[0] for row in rows), max(row[1] for row in rows) / 1024


def run_in_process(arguments: list[str]) -> None:
    """Run the command `arguments`, and write the time of the command and of its Python function to timing.json."""
    import pulsesmith as ps
    from pulsesmith.cli import main

    function_name = {"import": "import_qkeras"}.get(arguments[0], arguments[0])
    function: Callable[..., Any] = getattr(ps, function_name)
    function_seconds = float("nan")

    def time_function(*args: Any, **kwargs: Any) -> Any:
        nonlocal function_seconds
        start_seconds = measure_usage()[0]
        try:
            return function(*args, **kwargs)
        finally:
            function_seconds = measure_usage()[0] - start_seconds

    setattr(ps, function_name, time_function)
    sys.argv = ["pulsesmith", *arguments]
    try:
        main()
    except SystemExit as system_exit:
        if system_exit.code:
            raise
    command_seconds, peak_megabytes = measure_usage()
    if function_name == "classify":  # The command streams a file, whereas the function is timed on an array.
        pulses = ps.read(arguments[2])
        time_function(ps.load(arguments[1]), pulses.records[0] if len(pulses) == 1 else pulses.records)
    Path("timing.json").write_text(json.dumps([command_seconds, function_seconds, peak_megabytes]))


def measure_command(command_line: str) -> Timing:
    """Run `command_line` in a new process, and return its timing."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(Path.cwd())}
    command = [sys.executable, "-m", "benchmarks.timings", "--", *command_line.split()]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    if process.returncode:
        sys.exit(f"{command_line}: {process.stderr}{process.stdout}")
    return Timing(*json.loads(Path("timing.json").read_text()))


def iter_steps(*, include_all: bool) -> Iterator[Step]:
    """Yield the steps in dependency order. `include_all` adds every model and target, `compare` and QKeras."""
    from pulsesmith.targets.registry import TARGETS
    from pulsesmith.training.registry import MODELS

    datasets = {kind: "tank" if kind in ("mlp", "fir") else "ej309" for kind in MODELS}
    yield Step("`simulate ej309`", "simulate ej309 -n N -o ej309-N.npz", COUNTS_WITH_PROBE)
    yield Step("`simulate water-cherenkov`", "simulate water-cherenkov -n N -o tank-N.npz", COUNTS_WITH_PROBE)
    yield Step("`inspect`", "inspect ej309-N.npz")
    for kind in MODELS if include_all else DEFAULT_MODELS:
        yield Step(f"`train`, {kind}", f"train {datasets[kind]}-N.npz --model {kind} -o {kind}.json")
        yield Step(f"`classify`, {kind}", f"classify {kind}.json {datasets[kind]}-N.npz -o events.parquet")
    yield Step("`evaluate`", "evaluate auto.json ej309-N.npz -o report.html")
    for kind in MODELS if include_all else ["auto"]:
        for target in TARGETS if include_all else DEFAULT_TARGETS:
            if not (kind == "fir" and target.startswith("hls")):
                title = f"{kind} for {target}"
                yield Step(f"`generate`, {title}", f"generate {kind}.json --target {target} -o {target}", (100,))
                yield Step(f"`verify`, {title}", f"verify {target} {datasets[kind]}-N.npz", COUNTS_WITH_PROBE)
    if not include_all:
        return
    yield Step("`label`", "label tank-N.npz -o labelled.npz", EVENT_COUNTS[1:])
    yield Step("`simulate`, a stream", "simulate ej309 -n N --samples SAMPLES -o stream-N.npz")
    yield Step("`classify`, auto, into CSV", "classify auto.json ej309-N.npz -o events.csv")
    yield Step("`classify`, auto, a stream", "classify auto.json stream-N.npz -o events.parquet")
    yield Step("`trigger`", "trigger stream-N.npz --model auto.json -o records.npz --force")
    yield Step("`compare`", "compare ej309-N.npz -o comparison.html", COUNTS_WITH_PROBE)
    paper_options = "--model mlp --recipe paper --save-network network.h5"
    yield Step("`train`, mlp in QKeras", f"train tank-N.npz {paper_options} -o qkeras.json", COUNTS_WITH_PROBE)
    import_options = "--classes a,b,c --sample-rate 125MHz --adc-bits 14 --input-scale 1/16384"
    yield Step("`import`", f"import network.h5 -o imported.json {import_options}", (100,))


def is_over_time_limit(step: Step, timings: dict[int, Timing], event_count: int, limit_seconds: float) -> bool:
    """Return whether the last two `timings` of `step` predict more than `limit_seconds` for `event_count` events."""
    if len(timings) < 2 or step.command_line.startswith("simulate"):
        return False
    (previous_count, previous), (last_count, last) = list(timings.items())[-2:]
    # A difference below 10% is measurement noise.
    increase = max(last.command_seconds - previous.command_seconds, last.command_seconds / 10)
    estimate = last.command_seconds + increase * (event_count - last_count) / (last_count - previous_count)
    # Training samples a large input, so its time grows less than linearly.
    is_sampled = step.command_line.startswith("train") and last_count > PROBE_EVENT_COUNT
    return estimate > limit_seconds * (5 if is_sampled else 1)


def measure_row(step: Step, limit_seconds: float) -> str:
    """Return the table row of `step`, without the event counts that would exceed `limit_seconds`."""
    timings: dict[int, Timing] = {}
    cells = dict.fromkeys(EVENT_COUNTS, "")
    for event_count in sorted(step.event_counts):
        if is_over_time_limit(step, timings, event_count, limit_seconds):
            cells[event_count] = "not run"
            continue
        command_line = step.command_line.replace("SAMPLES", str(STREAM_SAMPLES_PER_EVENT * event_count))
        timings[event_count] = measure_command(command_line.replace("N", str(event_count)))
        cells[event_count] = "{:.3g} / {:.2g} / {:,.0f}".format(*timings[event_count])
    return f"| {step.title} | {' | '.join(cells[event_count] for event_count in EVENT_COUNTS)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=float, default=40, help="the maximum estimated seconds of one run")
    parser.add_argument("--all", action="store_true", help="every command, model and target, which takes hours")
    parser.add_argument("--only", default="", help="run only the steps whose title contains this text")
    parser.add_argument("--directory", type=Path, help="keep the files here, for later runs with --only")
    arguments = parser.parse_args()
    print("Each cell: the command's CPU seconds / its function's CPU seconds / peak MB.\n")
    print(f"| Step | {' | '.join(f'{event_count:,} events' for event_count in EVENT_COUNTS)} |\n{'|---' * 4}|")
    with tempfile.TemporaryDirectory() as temporary_directory, chdir(arguments.directory or temporary_directory):
        for step in iter_steps(include_all=arguments.all):
            if arguments.only in step.title:
                print(measure_row(step, arguments.limit), flush=True)
        if arguments.only in "ten million":
            for index in range(10):
                with suppress(FileExistsError):
                    os.link(f"ej309-{EVENT_COUNTS[-1]}.npz", f"copy-{index}.npz")
            print(f"\nTraining on ten million events: {measure_command('train copy-*.npz -o large.json')}")


if __name__ == "__main__":
    run_in_process(sys.argv[2:]) if sys.argv[1:2] == ["--"] else main()
