"""The target `vhdl`."""

import tempfile
from pathlib import Path

from pulsesmith.codegen.literals import validate_vhdl_prefix
from pulsesmith.codegen.rendering import render_template
from pulsesmith.model.arithmetic import INT32
from pulsesmith.model.loadable.block import encode_block
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.target import Files, GenerateRequest, Target
from pulsesmith.targets.tools import require_tool
from pulsesmith.targets.zynq.overlay import render_board_files, summarize_board, validate_board_request
from pulsesmith.targets.zynq.vhdl import testbench, verilog
from pulsesmith.targets.zynq.vhdl.architectures import ARCHITECTURE_SUFFIX, Architecture
from pulsesmith.targets.zynq.vhdl.design_search import create_core_emitter, select_design
from pulsesmith.targets.zynq.vhdl.ghdl import MAX_GHDL_SAMPLES, GhdlRunner
from pulsesmith.targets.zynq.vhdl.stimulus import build_record_stimulus
from pulsesmith.testing.vectors import generate_selftest_records

_BENCH_STREAM_SAMPLE_COUNT = 1024
_BENCH_RECORD_CLOCKS = 2**12


def _render_files(request: GenerateRequest) -> Files:
    model, name = request.model, request.name
    validate_vhdl_prefix(name)
    validate_board_request(request)
    design, emitter = select_design(request), create_core_emitter(request)
    architecture = Architecture(
        units=(),
        interval=design.interval,
        latency=design.latency,
        dsp=design.datapath.dsp,
        lut=design.lut,
        verilog=request.verilog,
        loadable=request.loadable,
        samples_per_clock=emitter.samples_per_clock,
        adjacent_spacing=model.input.record_length if model.front_end and design.accepts_adjacent_records else None,
    )
    context = testbench.build_template_context(model, name, architecture)
    units = emitter.render_core(design.datapath, context)
    architecture = architecture.model_copy(update={"units": tuple(units)})
    sources = dict(zip(architecture.list_sources(name), units.values(), strict=True))

    records = generate_selftest_records(model)[: max(_BENCH_RECORD_CLOCKS // architecture.spacing, 2)]
    stimuli = [
        build_record_stimulus(model, architecture, records),
        *testbench.build_stress_streams(model, architecture, records, _BENCH_STREAM_SAMPLE_COUNT),
    ]
    context |= {"architecture": architecture, "target": request.target, "sources": list(sources)}
    return {
        **sources,
        **({name + verilog.VERILOG_SUFFIX: _convert_to_verilog(sources, name, context)} if request.verilog else {}),
        f"{name}_bench.vhd": render_template("vhdl/testbench/bench.vhd.j2", context),
        f"{name}_bench_script.txt": "".join(f"{line}\n" for stimulus in stimuli for line in stimulus.commands),
        f"{name}_bench_expected.txt": "".join(
            f"{line}\n" for stimulus in stimuli for line in stimulus.format_expected_responses()
        ),
        **({f"{name}_parameters.bin": encode_block(model)} if request.loadable else {}),
        name + ARCHITECTURE_SUFFIX: architecture.model_dump_json(indent=2) + "\n",
        "README.md": render_template("vhdl/top/README.md.j2", context),
        **render_board_files(request, architecture),
    }


def _convert_to_verilog(sources: dict[str, str], name: str, context: dict[str, object]) -> str:
    require_tool("ghdl", "ghdl")
    with tempfile.TemporaryDirectory(prefix="pulsesmith-") as build_directory:
        for file_name, text in sources.items():
            Path(build_directory, file_name).write_text(text, encoding="utf-8")
        design = verilog.convert_core([Path(file_name) for file_name in sources], name, Path(build_directory))
    return render_template("vhdl/top/core.v.j2", context | {"design": design})


def _estimate_slowdown(directory: OutputDirectory) -> float:
    model, architecture = directory.model, Architecture.from_directory(directory)
    if model.fir:
        # GHDL is slow at additions beyond 32 bits, and the architecture without multipliers has the most additions.
        is_wide = not INT32.contains(
            model.fir.compute_sum_range(model.conditioning.compute_point_range(model.input.adc))
        )
        return 8 if is_wide and not architecture.dsp else 1
    return max(architecture.spacing / model.input.record_length, 1)


def _summarize_core(directory: OutputDirectory) -> list[str]:
    return [*Architecture.from_directory(directory).summarize(directory.model), *summarize_board(directory)]


VHDL_TARGETS = (
    Target(
        name="vhdl",
        description="VHDL-2008",
        run_environment="in the GHDL simulator",
        render_files=_render_files,
        build=GhdlRunner,
        options=("board", "event_rate", "multipliers", "verilog", "samples_per_clock", "loadable"),
        max_random_samples=2**16,
        max_worst_case_samples=MAX_GHDL_SAMPLES,
        estimate_slowdown=_estimate_slowdown,
        summarize=_summarize_core,
    ),
)
