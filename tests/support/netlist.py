"""Simulation of the netlist that Yosys synthesizes from a VHDL core, which shows that its size is that of a working
core.
"""

import tempfile
from pathlib import Path

from pulsesmith.model import Records
from pulsesmith.targets import Cost
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.zynq.vhdl import testbench, verilog, yosys
from pulsesmith.targets.zynq.vhdl.architectures import Architecture
from pulsesmith.targets.zynq.vhdl.stimulus import build_record_stimulus
from pulsesmith.targets.zynq.vhdl.upload_stimulus import build_upload_stimuli
from tests.support.block_ram import write_cell_models


def simulate_netlist(path: Path, records: Records) -> tuple[Cost, list[object], list[object]]:
    """Synthesize the core in `path` for the 7 series, and simulate `records` in both modes, and uploads.

    Returns:
        The resource counts, the netlist's results and register values, and the expected ones.
    """
    directory = OutputDirectory.open(path)
    model, name, architecture = directory.model, directory.manifest.name, Architecture.from_directory(directory)
    stimuli = [
        build_record_stimulus(model, architecture, records),
        *testbench.build_nominal_streams(model, architecture, records, 512),
        *build_upload_stimuli(model, architecture, records)[:1],
    ]
    with tempfile.TemporaryDirectory() as temporary_directory:
        build_directory = Path(temporary_directory)
        cost = yosys.count_resources(
            verilog.convert_core(testbench.list_source_files(directory, architecture), name, build_directory),
            f"{name}_core",
            build_directory,
        )
        icarus = testbench.build_in_icarus(
            directory,
            architecture,
            build_directory,
            [build_directory / yosys.NETLIST_FILE, write_cell_models(build_directory)],
        )
        responses = [icarus.run_stimulus(stimulus) for stimulus in stimuli]
    comparisons = [testbench.compare_responses(field, responses, stimuli, field) for field in ("beats", "words")]
    actual = [value for _, values, _ in comparisons for value in values.tolist()]
    expected = [value for _, _, values in comparisons for value in values.tolist()]
    return cost, actual, expected
