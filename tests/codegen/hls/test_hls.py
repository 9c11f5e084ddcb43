"""The HLS core, in C simulation."""

import re
import runpy
import subprocess

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith import errors
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.verification import VerificationInputs, compare_with_reference
from pulsesmith.targets.zynq.hls import simulation as hls_simulation
from pulsesmith.testing.vectors import worst_cases
from tests.support.hls import assert_bit_exact
from tests.support.models import (
    ALIGNED_MODELS,
    MLP_SHAPES,
    add_energy_stages,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools, skip_or_fail
from tests.support.shapes import BACKGROUND_CASES, build_constant_model
from tests.support.source_edits import edit_source, increment_match


@pytest.fixture
def ap_types_directory(monkeypatch):
    require_tools("g++")
    monkeypatch.delenv("XILINX_HLS", raising=False)
    try:
        return hls_simulation.find_ap_headers()[0]
    except ps.PulsesmithError as error:
        skip_or_fail(str(error))


# A FIFO with the hardware's depth. It exits with an error where the hardware would stall.
BOUNDED_STREAM_HEADER = """
#pragma once
#include <cstdio>
#include <cstdlib>
#include <deque>
namespace hls {
template <typename T> struct stream {
    std::deque<T> values;
    const char *name = "a port";
    size_t depth = -1;
    void require(bool is_valid, const char *message) {
        if (!is_valid) fprintf(stderr, "error: %s %s\\n", name, message), exit(1);
    }
    bool empty() { return values.empty(); }
    void write(const T &value) { require(values.size() < depth, "overflows"); values.push_back(value); }
    T read() { require(!empty(), "is read while empty"); T value = values.front(); values.pop_front(); return value; }
    bool read_nb(T &value) { return !empty() && (value = read(), true); }
};
}
template <typename T> void set_depth(hls::stream<T> &fifo, const char *name, int depth) {
    fifo.name = name, fifo.depth = depth;
}
template <typename T, int N> void set_depth(T (&fifos)[N], const char *name, int depth) {
    for (T &fifo : fifos) set_depth(fifo, name, depth);
}
"""


@pytest.fixture
def bounded_fifo_verifier(ap_types_directory, tmp_path, monkeypatch):
    """A function that verifies a core with each FIFO limited to its pragma's depth, and no stall on the input."""
    include_directory = tmp_path / "vitis" / "include"
    include_directory.mkdir(parents=True)
    for header in ap_types_directory.iterdir():
        if header.name != "hls_stream.h":
            (include_directory / header.name).symlink_to(header)
    (include_directory / "hls_stream.h").write_text(BOUNDED_STREAM_HEADER)
    monkeypatch.setenv("XILINX_HLS", str(include_directory.parent))

    def verify_core(directory):
        core = directory / "psd_core.cpp"
        text = core.read_text().replace("#pragma HLS dataflow", "#pragma HLS stream variable=s_axis depth=1\n//")
        replacement = r'static const bool \1_set = (set_depth(\1, "\1", \2), true);'
        text, fifo_count = re.subn(r"#pragma HLS stream variable=(\w+) depth=(\d+)", replacement, text)
        assert fifo_count == text.count("static hls::stream") + 1
        core.write_text(text.replace("static const bool s_axis_set", "const bool s_axis_set"))
        return ps.verify(directory, random=300)

    return verify_core


def remove_alignment(model, record_length):
    document = model.model_dump(exclude={"rejection": True, "conditioning": {"alignment"}})
    document["input"]["record_length"] = record_length
    return ps.Model.model_validate(document)


SHAPES = {
    "short records": lambda: make_spectrum_model(
        size=64, points=11, baseline=(11, 1), bits=8, hidden=(40, 7), classes=tuple("abcde"), nominal_charge=500
    ),
    "late baseline": lambda: make_spectrum_model(
        size=32,
        bits=16,
        polarity="positive",
        baseline=(100, 256),
        start=3,
        decimation=3,
        samples_per_point=2,
        score_shift=20,
    ),
    "1024 points": lambda: make_spectrum_model(size=1024, points=699, bits=14, signed=True, hidden=(3,)),
    "imported mlp": lambda: make_mlp_model(**MLP_SHAPES["imported"]),
    "aligned mlp, late baseline": lambda: add_energy_stages(
        make_mlp_model(points=9, baseline=(30, 32), start=14, hidden=(23,), decimation=2, normalise=True),
        edge=1,
        block=17,
    ),
    "gates alone, one a sample": lambda: remove_alignment(
        make_gates_model(widths=(1,) * 20, start=0), record_length=20
    ),
    **ALIGNED_MODELS,
    "score on the background cut": lambda: build_constant_model(*BACKGROUND_CASES[1][:3]),
}
QUICK_SHAPES = ("lowest-bins", "gates")


@pytest.mark.parametrize(
    "shape", [pytest.param(name, marks=() if name in QUICK_SHAPES else pytest.mark.slow) for name in SHAPES]
)
def test_core_is_bit_exact_at_full_throughput_without_fifo_overflow(shape, bounded_fifo_verifier, tmp_path):
    verification = bounded_fifo_verifier(ps.generate(SHAPES[shape](), "hls", tmp_path / "out"))
    assert_bit_exact(verification)
    assert "$XILINX_HLS" in verification.ran_on


@pytest.mark.slow
def test_bounded_simulation_detects_fifo_overflow(bounded_fifo_verifier, tmp_path):
    directory = ps.generate(make_spectrum_model(size=32), "hls", tmp_path / "out")
    edit_source(directory / "psd_core.cpp", r"differences_16 depth=\d+", "differences_16 depth=7")
    with pytest.raises(ps.PulsesmithError, match="differences_16 overflows"):
        bounded_fifo_verifier(directory)


@pytest.mark.slow
@pytest.mark.parametrize("reuse_factor", [1, 5000])
def test_any_reuse_factor_is_exact(reuse_factor, ap_types_directory, tmp_path):
    model = make_spectrum_model(size=32, hidden=(9, 5), classes=("a", "b", "c"))
    assert_bit_exact(ps.verify(ps.generate(model, "hls", tmp_path, reuse_factor=reuse_factor)))
    assert ("less than one sample per clock cycle" in (tmp_path / "README.md").read_text()) == (reuse_factor == 5000)


@pytest.mark.slow
def test_verify_detects_edited_twiddle(ap_types_directory, tmp_path):
    edit_source(
        ps.generate(make_spectrum_model(size=32), "hls", tmp_path) / "psd_tables.h",
        r"(twiddles_16\[.*?\{)(23170)",
        increment_match,
    )
    verification = ps.verify(tmp_path, random=300)
    assert not verification
    assert verification.mismatches
    assert verification.edited_files == ["psd_tables.h"]


# The file, the pattern after which the fault is inserted, and its code. $FAULT selects one, so one build serves all.
FAULTS = {
    "weight": ("psd_tables.h", r"weights_1\[.*?= \{\s*\{\s*-?\d+", " + ON"),
    "knot": ("psd_tables.h", r"knots\[.*?= \{\s*-?\d+, -?\d+", " + ON"),
    "gate shift": ("psd_tables.h", r"gate_shifts\[.*?= \{\s*\d+", " + ON"),
    "pile-up floor": ("psd_core.cpp", r"DEPTH_FLOOR = \d+", " + ON"),
    "lost result": ("psd_core.cpp", r"tlast_flags.read\(\);", " if (!ON || decision.label)"),
    "tlast": ("psd_core.cpp", r"beat.last = tlast_flags.read\(\)", " | ON"),
    "hash": ("psd_core.cpp", r"model_hash = ", "ON ^ "),
}


@pytest.mark.slow
def test_verify_detects_each_injected_fault(ap_types_directory, tmp_path, monkeypatch):
    model = make_gates_model()
    directory = ps.generate(model, "hls", tmp_path / "out")
    for fault_index, (file_name, pattern, fault_code) in enumerate(FAULTS.values()):
        edit_source(
            directory / file_name,
            pattern,
            r"\g<0>" + fault_code.replace("ON", f'(atoi(getenv("FAULT")) == {fault_index})'),
        )
    simulation = hls_simulation.Simulation(OutputDirectory.open(directory), tmp_path)
    for fault_index, fault in enumerate([*FAULTS, None]):
        monkeypatch.setenv("FAULT", str(fault_index))
        verification = compare_with_reference(model, simulation, "hls", VerificationInputs([], 300, 0))
        assert bool(verification.mismatches) == bool(fault), fault
        if fault in ("tlast", "hash"):
            assert fault in verification.first_mismatch.lower()
            assert verification.selftest_failures


@pytest.mark.slow
def test_bench_compiles_standalone_with_special_characters_in_names(ap_types_directory, tmp_path):
    model = make_gates_model(classes=('*/ "$x" [exit] \\', "??/ µ"), edge=4)
    directory = ps.generate(model, "hls", tmp_path / "a b", name="Int", board="pynq-z2")
    (tmp_path / "ap_axi_sdata.h").write_text(hls_simulation.render_axi_header_stub())
    sources = [directory / "Int_core.cpp", directory / "Int_bench.cpp"]
    flags = ["-std=c++14", "-Wall", "-Werror", "-Wno-unknown-pragmas", "-isystem", ap_types_directory, "-I", tmp_path]
    subprocess.run(["g++", *flags, *sources, "-o", tmp_path / "bench"], check=True)
    assert subprocess.run([tmp_path / "bench"], capture_output=True, text=True, check=True).stdout == "passed\n"


@pytest.mark.parametrize(("board", "part"), [(None, "xc7z020clg484-1"), ("zcu102", "xczu9eg-ffvb1156-2-e")])
def test_script_exports_the_ip_that_the_block_design_uses(board, part, tmp_path):
    require_tools("tclsh")
    directory = ps.generate(make_spectrum_model(size=32), "hls", tmp_path, name="n", board=board)
    script = "proc unknown {args} {puts $args}; source n_hls.tcl"
    calls = subprocess.run(["tclsh"], input=script, cwd=directory, capture_output=True, text=True).stdout.splitlines()
    assert {"open_project -reset n_hls", "set_top n_core", f"set_part {part}", "csynth_design"} <= set(calls)
    assert calls[-1] == "export_design -format ip_catalog -vendor xilinx.com -library hls -ipname n_core -version 1.0"
    sources = re.findall(r"^add_files (?:-tb )?(\S+)", "\n".join(calls), re.MULTILINE)
    assert len(sources) == 2
    assert all((directory / source).is_file() for source in sources)
    assert (directory / "n_driver.py").exists() == bool(board)


def test_board_readme_example_lists_rejection_reasons(tmp_path):
    model = make_gates_model()
    directory, results = ps.generate(model, "hls", tmp_path, board="pynq-z2"), model.reference(worst_cases(model))
    scope = runpy.run_path(str(directory / "psd_driver.py")) | {"results": results}
    exec(re.search(r"names = .*?(?=```)", (directory / "BOARD.md").read_text(), re.DOTALL)[0], scope)
    assert set(scope["reasons"]) == {"clipped", "too-small", "piled-up"}
    assert scope["names"].count("rejected") == len(scope["reasons"]) == np.count_nonzero(results["reason"])


def test_readme_states_that_front_end_is_omitted(tmp_path):
    model = make_gates_model()
    front_end = {"threshold": 20, "release": 5, "hold_off": 8, "pre_trigger": 20, "reacquire_timeout": 100}
    ps.generate(ps.Model.model_validate(model.model_dump() | {"front_end": front_end}), "hls", tmp_path)
    assert re.search("records only.*omits the model's front end", (tmp_path / "README.md").read_text())


def test_generate_rejects_fir_and_zero_reuse_factor(tmp_path):
    with pytest.raises(ps.PulsesmithError, match="use the target vhdl"):
        ps.generate(make_fir_model(), "hls", tmp_path)
    with pytest.raises(ps.PulsesmithError, match="1 or more"):
        ps.generate(make_mlp_model(), "hls", tmp_path, reuse_factor=0)
    assert not list(tmp_path.iterdir())


def test_only_verify_needs_the_extra(ap_types_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    directory = ps.generate(make_mlp_model(), "hls", tmp_path)
    with pytest.raises(ps.PulsesmithError, match=r"pulsesmith\[hls4ml\]"):
        ps.verify(directory)
    monkeypatch.setenv("XILINX_HLS", str(tmp_path))
    with pytest.raises(ps.PulsesmithError, match=r"no include/ap_int\.h"):
        ps.verify(directory)
