"""Verification of a generated VHDL core in GHDL, with Verilator for large batches, and of its Verilog in Icarus."""

import os
import shutil
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pulsesmith.errors import PulsesmithError
from pulsesmith.model import Records, Results
from pulsesmith.model.results import select_fields
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.target import Comparison, Cost, RunResult
from pulsesmith.targets.tools import get_tool_version, run_tool
from pulsesmith.targets.zynq.boards import find_board
from pulsesmith.targets.zynq.vhdl import fir_stimulus, testbench, timing, verilator, verilog, yosys
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.simulation_cache import CachedSimulation
from pulsesmith.targets.zynq.vhdl.stimulus import Stimulus, build_record_stimulus
from pulsesmith.targets.zynq.vhdl.testbench import Responses, compare_responses
from pulsesmith.targets.zynq.vhdl.upload_stimulus import build_upload_stimuli

_STREAM_SAMPLE_COUNT = 2**12
_STRESS_CLOCKS = 2**11
_NOMINAL_RECORD_COUNT = 8
# Icarus simulates GHDL's Verilog more slowly than GHDL simulates the VHDL.
_VERILOG_CLOCKS = 2**12
MAX_GHDL_SAMPLES = 600_000
"""GHDL simulates a batch of this size, and so all worst cases, in about the time that Verilator needs to build."""
# Of a batch that runs in Verilator, this many samples also run in GHDL.
_GHDL_SUBSET_SAMPLES = 2**15


class GhdlRunner:
    """Simulates the core in `directory` under a newly rendered test bench, with its files in `build_directory`."""

    def __init__(self, directory: OutputDirectory, build_directory: Path) -> None:
        self._directory, self._build_directory, self._architecture = (
            directory,
            build_directory,
            Architecture.from_directory(directory),
        )
        self._ghdl = self._build_in_ghdl(build_directory / "ghdl")
        self._icarus: CachedSimulation | None = None
        self._ghdl_record_count = self._verilator_record_count = 0
        self._icarus_description = ""
        if self._architecture.verilog:
            core_file, icarus_directory = directory.get_file(verilog.VERILOG_SUFFIX), build_directory / "icarus"
            simulation = testbench.build_in_icarus(directory, self._architecture, icarus_directory, [core_file])
            icarus_version = run_tool(["iverilog", "-V"], build_directory, "iverilog does not run").partition(" (")[0]
            self._icarus = CachedSimulation(simulation, icarus_version, [core_file, icarus_directory / "bench.sv"])
            self._icarus_description = f"; the Verilog in {icarus_version}"
        self._ghdl_version = get_tool_version(["ghdl"], build_directory).partition(" (")[0]
        self.ran_on = self._describe_simulators()
        self._is_first_batch = True

    def __call__(self, records: Records) -> RunResult:
        """Simulate `records` in record mode, under stress and as streams, and return the results and the cost."""
        record_samples = max(self._architecture.spacing, self._directory.model.input.record_length)
        if (len(records) - 1) * record_samples > MAX_GHDL_SAMPLES and verilator.is_installed():
            subset_size = max(_GHDL_SUBSET_SAMPLES // record_samples, 2)
            run_result = self._run_in_verilator(records, ghdl_records=records[:: -(-len(records) // subset_size)])
        else:
            run_result = self._run_in_ghdl(records)
        self.ran_on = self._describe_simulators()
        return run_result

    def _build_in_ghdl(self, build_directory: Path, is_generated_bench: bool = False) -> CachedSimulation:
        simulation = testbench.build_in_ghdl(self._directory, self._architecture, build_directory, is_generated_bench)
        bench = self._directory.get_file("_bench.vhd") if is_generated_bench else build_directory / "bench.vhd"
        sources = [*testbench.list_source_files(self._directory, self._architecture), bench]
        return CachedSimulation(simulation, get_tool_version(["ghdl"], build_directory), sources)

    def _describe_simulators(self) -> str:
        description = f"{self._ghdl_version}, a simulator"
        if self._verilator_record_count:
            version = " ".join(get_tool_version(["verilator"], self._build_directory).split()[:2])
            description += (
                f", for {self._ghdl_record_count:,} records, with the worst cases, and for the streams; {version} for "
                f"{self._verilator_record_count:,} records, on the core as GHDL converts it to Verilog"
            )
        has_cache_hit = any(simulation.has_cache_hit for simulation in (self._ghdl, self._icarus) if simulation)
        cache_description = "; outputs of an earlier run on the same files and inputs were reused" * has_cache_hit
        return description + self._icarus_description + cache_description

    def _run_in_verilator(self, records: Records, ghdl_records: Records) -> RunResult:
        """Return the results of `records` from Verilator, with the comparisons of GHDL's run on `ghdl_records`."""
        model, worker_count = self._directory.model, os.process_cpu_count() or 1
        run_records = partial(verilator.run_records, self._verilator, model, self._architecture)
        with ThreadPoolExecutor(worker_count) as pool:
            runs = pool.map(run_records, np.array_split(records, min(worker_count, len(records))))
            ghdl_result = self._run_in_ghdl(ghdl_records)
            responses, stimuli = zip(*runs, strict=True)
        self._verilator_record_count += len(records)
        results, framing_comparison = self._split_beats(responses, stimuli)
        comparisons = [
            Comparison("results in GHDL", ghdl_result.results, model.reference(ghdl_records)),
            framing_comparison,
            compare_responses("register values", responses, stimuli, "words"),
            *ghdl_result.extra_comparisons,
        ]
        return replace(ghdl_result, results=results, extra_comparisons=comparisons)

    def _split_beats(self, responses: Sequence[Responses], stimuli: Sequence[Stimulus]) -> tuple[Results, Comparison]:
        """Return the model's result fields of the beats in `responses`, and a comparison of their other fields."""
        result_type = self._directory.model.result_type
        _, beats, expected = compare_responses("", responses, stimuli)
        framing_fields = [name for name in beats.dtype.names or () if name not in (result_type.names or ())]
        comparison = Comparison("ends of packets", beats[framing_fields], expected[framing_fields])
        return select_fields(beats, result_type), comparison

    def _run_in_ghdl(self, records: Records) -> RunResult:
        model, architecture, worker_count = self._directory.model, self._architecture, os.process_cpu_count() or 1
        self._ghdl_record_count += len(records)
        # The first records have no gaps or stalls, which measures the latency and the interval.
        nominal_records, other_records = np.split(records, [_NOMINAL_RECORD_COUNT])
        record_stimuli = [build_record_stimulus(model, architecture, nominal_records, gap_percent=0, stall_percent=0)]
        record_stimuli += [
            build_record_stimulus(model, architecture, chunk)
            for chunk in np.array_split(other_records, worker_count)
            if len(chunk)
        ]
        stream_stimuli = testbench.build_nominal_streams(model, architecture, records, _STREAM_SAMPLE_COUNT)
        # The stress streams of a front end do not depend on the records.
        if self._is_first_batch or not model.front_end:
            stream_stimuli += testbench.build_stress_streams(model, architecture, records, _STREAM_SAMPLE_COUNT)
        stress_stimuli = testbench.build_stress_records(model, architecture, records, _STRESS_CLOCKS)
        upload_stimuli = build_upload_stimuli(model, architecture, records) if self._is_first_batch else []
        stimuli = [*record_stimuli, *stress_stimuli, *upload_stimuli, *stream_stimuli]
        with ThreadPoolExecutor(worker_count) as pool:
            resources = pool.submit(lambda: self._resources)
            failure_count = pool.submit(lambda: self._bench_failure_count)
            verilog_comparisons = pool.submit(self._compare_verilog, records)
            responses = self._ghdl.run_stimuli(stimuli)
        self._is_first_batch = False

        record_responses = responses[: len(record_stimuli)]
        stress_responses = responses[len(record_stimuli) :][: len(stress_stimuli)]
        upload_responses = responses[len(record_stimuli) + len(stress_stimuli) :][: len(upload_stimuli)]
        stream_responses = responses[len(stimuli) - len(stream_stimuli) :]
        results, framing_comparison = self._split_beats(record_responses, record_stimuli)
        comparisons = [
            framing_comparison,
            compare_responses("records amid resets and changes", stress_responses, stress_stimuli),
            *([compare_responses("pulses in streams", stream_responses, stream_stimuli)] if stream_stimuli else []),
            *([compare_responses("results amid uploads", upload_responses, upload_stimuli)] if upload_stimuli else []),
            compare_responses("register values", responses, stimuli, "words"),
            *verilog_comparisons.result(),
        ]
        if model.fir:
            stream = fir_stimulus.build_stream(model, records, _STREAM_SAMPLE_COUNT)
            cost = timing.add_fir_timing(model, architecture, resources.result(), stream, stream_responses[0])
        else:
            cost = timing.add_classifier_timing(
                model, architecture, resources.result(), record_responses[0], stream_responses
            )
        return RunResult(results, failure_count.result(), cost, comparisons)

    def _compare_verilog(self, records: Records) -> list[Comparison]:
        if not self._icarus:
            return []
        model, architecture = self._directory.model, self._architecture
        stimuli: list[Stimulus] = testbench.build_stress_records(model, architecture, records, _VERILOG_CLOCKS)
        stimuli += testbench.build_nominal_streams(model, architecture, records, _VERILOG_CLOCKS // 4)
        if self._is_first_batch:
            stimuli += testbench.build_stress_streams(model, architecture, records, _VERILOG_CLOCKS // 4)
            stimuli += build_upload_stimuli(model, architecture, records)[:1]
        record_count = max(_VERILOG_CLOCKS // max(architecture.spacing, model.input.record_length), 2)
        stimuli.append(build_record_stimulus(model, architecture, records[:record_count]))
        responses = self._icarus.run_stimuli(stimuli)
        return [
            compare_responses("results of the Verilog", responses, stimuli),
            compare_responses("register values of the Verilog", responses, stimuli, "words"),
        ]

    @cached_property
    def _verilator(self) -> testbench.Simulation:
        return verilator.build_in_verilator(self._directory, self._architecture, self._build_directory / "verilator")

    @cached_property
    def _resources(self) -> Cost:
        if not shutil.which("yosys"):
            warnings.warn("no resource counts: yosys is not on the PATH (Debian: apt install yosys)", stacklevel=1)
            return Cost()
        name, board = self._directory.manifest.name, self._directory.manifest.board
        synthesis_directory = self._build_directory / "synthesis"
        design = verilog.convert_core(
            testbench.list_source_files(self._directory, self._architecture), name, synthesis_directory
        )
        return yosys.count_resources(
            design, f"{name}_core", synthesis_directory, find_board(board).family if board else "xc7"
        )

    @cached_property
    def _bench_failure_count(self) -> int:
        """1 if the directory's test bench fails, else 0. That bench stops at its first mismatch."""
        simulation = self._build_in_ghdl(self._build_directory / "generated_bench", is_generated_bench=True)
        script, expected = (self._directory.get_file(f"_bench_{kind}.txt") for kind in ("script", "expected"))
        try:
            output = simulation.run_with_files(SCRIPT=script, EXPECTED=expected)
        except PulsesmithError:
            return 1
        return int("passed" not in output)
