"""The target `micropython`: three implementations with one API, under real interpreters of 32 and 64 bits."""

import ast
import json
import os
import re
import subprocess
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Stream, Thresholds
from pulsesmith.model.arithmetic import INT32
from pulsesmith.targets.mcu.micropython import source_tree
from pulsesmith.targets.mcu.micropython.implementations import Implementation
from pulsesmith.targets.mcu.micropython.interpreters import TICKS_PER_INSTRUCTION, TIMER_ADDRESS, Interpreter
from pulsesmith.targets.mcu.micropython.runner import MicropythonRunner
from pulsesmith.targets.mcu.micropython.source_tree import SourceTree
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.testing.streams import generate_stress_stream
from pulsesmith.testing.vectors import random_records, worst_cases
from tests.support.micropython import SOURCE, can_import, cross_compile
from tests.support.models import (
    ALIGNED_MODELS,
    FIR_SHAPES,
    MLP_SHAPES,
    add_front_end,
    add_restorer,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools, skip_or_fail
from tests.support.shapes import BACKGROUND_CASES, build_constant_model

CLASSES = ('γ "ray"\\', "n'); import os #*/")  # noqa: RUF001


def modify_model(model, layers=(), **section_changes):
    document = model.model_dump(exclude_defaults=True)
    for section, changes in [
        *zip(document["layers"], layers, strict=False),
        *((document[key], section_changes[key]) for key in section_changes),
    ]:
        section.update(changes)
    return ps.Model.model_validate(document)


def make_wide_mlp(*layers, classes="ab", score_shift=0):
    model = make_mlp_model(points=9, hidden=(5,), bits=16, weight_bits=16, classes=tuple(classes))
    return modify_model(model, layers, decision={"shift": score_shift})


# These are also built into the interpreters. The first has a rate and a unit that exceed a board's small integers.
BUILT_IN_MODELS = {
    "psd": lambda: modify_model(
        add_front_end(make_gates_model(classes=CLASSES, anchors=(12, 27))),
        input={"sample_rate_hz": 5e9},
        decision={"unit": 2**30},
    ),
    "spectrum": lambda: make_spectrum_model(size=64, hidden=(5,), classes=tuple("abc"), score_shift=16),
    "fir": lambda: add_restorer(make_fir_model(**FIR_SHAPES["tuned"])),
    "mlp": lambda: make_mlp_model(**MLP_SHAPES["wide"]),
}
SHAPES = {
    "linear": lambda: make_spectrum_model(score_shift=20),
    "padded": lambda: make_spectrum_model(
        size=128, points=37, signed=True, bits=16, polarity="positive", baseline=(0, 1)
    ),
    "unnormalised": lambda: make_spectrum_model(size=32, hidden=(5,), nominal_charge=3000, decimation=3, start=5),
    "gates-wide": lambda: modify_model(
        make_gates_model(
            bits=16, baseline=(1, 256), start=250, search=(200, 300), edge=40, block=45, widths=(40, 1, 2, 70)
        ),
        features={"shifts": (12, 0, 27, 13)},
    ),
    "gates-unshifted": lambda: modify_model(make_gates_model(hidden=()), features={"shifts": (27, 0, 0, 1, 15, 26, 0)}),
    "gates-many": lambda: make_gates_model(widths=(3,) * 64, signed=True, block=63),
    **{name: ALIGNED_MODELS[name] for name in ("gates-ratio", "spectrum", "lowest-bins")},
    **{name: ALIGNED_MODELS[name] for name in ("anchors-peak", "anchors-edge", "background-spectrum")},
    "background-tie": lambda: build_constant_model(*BACKGROUND_CASES[1][:3]),
    **{f"mlp-{name}": lambda name=name: make_mlp_model(**MLP_SHAPES[name]) for name in ("normalised", "imported")},
    **{f"fir-{name}": lambda name=name: make_fir_model(**FIR_SHAPES[name]) for name in ("wide", "two-classes")},
    "fir-three-limbs": lambda: make_fir_model(bits=16, taps=100, points=20),
    "fir-unshifted": lambda: make_fir_model(**FIR_SHAPES["fixed-baseline"], shift=0),
    "32-bit-units": lambda: make_wide_mlp(
        {"shift": 4, "limits": None}, {"shift": 26, "rounding_mode": "even"}, score_shift=16
    ),
    "saturated-units": lambda: make_wide_mlp(
        {"shift": 1, "rounding_mode": "even", "limits": (-9, INT32.high)}, classes="abcd"
    ),
    "stream-16-bits": lambda: add_front_end(make_wide_mlp(), smoothing=8, saturation=None),
    "stream-restored": lambda: add_front_end(
        make_gates_model(classes=tuple("abc"), polarity="positive", bits=14, signed=True, baseline=None),
        coding={"shift": 2, "invert_msb": True},
        hold_off=300,
    ),
}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Both ports with several models linked in, and a later release if there is one."""
    require_tools("make", "gcc", "arm-none-eabi-gcc", "qemu-system-arm")
    if not (SOURCE.path / "py").is_dir():
        skip_or_fail(f"MicroPython's source is not in {SOURCE.path}: `make tools` fetches it")
    build_directory = tmp_path_factory.mktemp("micropython")
    directories = {
        name: OutputDirectory.open(
            ps.generate(make_model(), "micropython", build_directory / f"a directory/{name}", name=name)
        )
        for name, make_model in BUILT_IN_MODELS.items()
    }
    qemu_port, unix_port = (
        build_port(list(directories.values()), build_directory)
        for build_port in (SOURCE.build_qemu_port, SOURCE.build_unix_port)
    )
    later_release = SOURCE.path.parent / "installed" / "bin" / "micropython"
    host = Interpreter(later_release, "the later release") if later_release.exists() else unix_port

    @cache
    def build_native_module(name, architecture):
        return SOURCE.build_native_module(directories[name], build_directory, architecture)

    return SimpleNamespace(
        directories=directories,
        qemu_port=qemu_port,
        unix_port=unix_port,
        host=host,
        build_native_module=build_native_module,
    )


@pytest.fixture(params=["viper", "viper-64", "native", "native-64", "built-in"])
def module_runner(request, builds):
    """A function that runs code with one implementation of the first model, and returns each printed line's value."""
    directory = builds.directories["psd"]
    implementation = {
        "viper": lambda: Implementation.from_viper_source(directory, builds.qemu_port),
        "viper-64": lambda: Implementation.from_viper_source(directory, builds.host),
        "native": lambda: Implementation("", builds.qemu_port, ".mpy", builds.build_native_module("psd", "armv7m")),
        "native-64": lambda: Implementation("", builds.host, ".mpy", builds.build_native_module("psd", "x64")),
        "built-in": lambda: Implementation("", builds.qemu_port),
    }[request.param]()
    module, files = implementation.prepare_import("psd")

    def run_code(code, **arrays):
        preamble = f"import micropython, {module} as psd\nfrom array import array\n"
        preamble += "".join(f"{name} = array('H', {data.astype('<u2').tobytes()})\n" for name, data in arrays.items())
        return [
            ast.literal_eval(line)
            for line in implementation.interpreter.run(preamble + code, files).strip().splitlines()
        ]

    run_code.model = directory.model
    return run_code


def assert_bit_exact(directory, implementations, build_directory):
    """Compare each implementation with the reference. The harness locks the heap, so no call may allocate."""
    corner_cases = worst_cases(directory.model)
    records = np.concatenate(
        [corner_cases[:: -(-len(corner_cases) // 200)], corner_cases[-32:], random_records(directory.model, 100)]
    )
    run = MicropythonRunner(directory, build_directory, implementations)(records)
    assert run.results.tolist() == directory.model.reference(records).tolist()
    front_ends = [
        directory.model.front_end if implementation.is_viper else directory.model.stream_front_end
        for implementation in implementations
    ]
    assert len(run.extra_comparisons) == sum(3 if front_end else 1 for front_end in front_ends) - 1
    for description, actual, expected in run.extra_comparisons:
        assert actual.tolist() == expected.tolist(), description
    assert run.selftest_failures == 0
    return run


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_viper_is_bit_exact_on_32_and_64_bits_and_compiles_for_every_architecture(shape, builds, tmp_path):
    directory = OutputDirectory.open(ps.generate(SHAPES[shape](), "micropython", tmp_path / "out"))
    for architecture in ("armv7emsp", "xtensawin", "rv32imc"):
        assert cross_compile(directory, architecture, tmp_path).startswith(b"M")
    armv6m_module = Implementation(
        "viper module for armv6m", builds.qemu_port, ".mpy", cross_compile(directory, "armv6m", tmp_path)
    )
    run = assert_bit_exact(
        directory,
        [
            Implementation.from_viper_source(directory, builds.qemu_port),
            armv6m_module,
            Implementation.from_viper_source(directory, builds.host),
        ],
        tmp_path,
    )
    if shape in ("linear", "32-bit-units", "saturated-units"):
        magnitudes = np.abs(run.results["score"].astype(int))
        assert magnitudes.max() >= INT32.high
        assert ((magnitudes > 0) & (magnitudes < INT32.high)).any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["spectrum", "fir", "mlp"])
def test_all_implementations_are_bit_exact(name, builds, tmp_path):
    directory, native_module = (
        builds.directories[name],
        Implementation("native module", builds.qemu_port, ".mpy", builds.build_native_module(name, "armv7m")),
    )
    user_modules = [Implementation("user C module", port) for port in (builds.qemu_port, builds.unix_port)]
    assert_bit_exact(
        directory,
        [
            Implementation.from_viper_source(directory, builds.qemu_port),
            Implementation.from_viper_source(directory, builds.host),
            native_module,
            *user_modules,
        ],
        tmp_path,
    )


@pytest.mark.slow
def test_the_native_module_builds_for_a_pico_and_a_pyboard(builds, tmp_path):
    armv6m_module = Implementation(
        "native module", builds.qemu_port, ".mpy", builds.build_native_module("psd", "armv6m")
    )
    assert_bit_exact(builds.directories["psd"], [armv6m_module], tmp_path)
    # The third byte of a .mpy holds the architecture, of which armv7emsp is the seventh.
    assert builds.build_native_module("spectrum", "armv7emsp")[2] >> 2 == 7


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_native_module_builds_with_the_risc_v_kernel(builds, tmp_path):
    require_tools("riscv64-unknown-elf-gcc")
    directory = builds.directories["psd"]
    tuned_module = builds.build_native_module("psd", "rv32imc")
    assert tuned_module[2] >> 2 == 11
    assert tuned_module != SOURCE.build_native_module(directory, tmp_path, "rv32imc", "CFLAGS_EXTRA=-U__riscv_mul")


@pytest.mark.slow
def test_builds_are_cached_until_a_source_changes(builds, tmp_path, monkeypatch):
    directory = OutputDirectory.open(ps.generate(BUILT_IN_MODELS["psd"](), "micropython", tmp_path / "out"))
    built_module = builds.build_native_module("psd", "armv7m")

    def fail_build(*_):
        raise ps.PulsesmithError("make ran")

    monkeypatch.setattr(source_tree, "run_tool", fail_build)
    assert SOURCE.build_native_module(directory, tmp_path, "armv7m") == built_module
    qemu_port = SOURCE.build_qemu_port(list(builds.directories.values()), tmp_path)
    assert qemu_port.program.read_bytes() == builds.qemu_port.program.read_bytes()

    header = directory.get_file(".h")
    header.write_text(header.read_text() + "\n")
    with pytest.raises(ps.PulsesmithError, match="make ran"):
        SOURCE.build_native_module(directory, tmp_path, "armv7m")
    with pytest.raises(ps.PulsesmithError, match="make ran"):
        SOURCE.build_qemu_port(list((builds.directories | {"psd": directory}).values()), tmp_path / "edited")


@pytest.mark.slow
def test_verify_runs_every_implementation_with_mpy_dir(builds, cli, monkeypatch):
    monkeypatch.setenv("MPY_DIR", str(SOURCE.path))
    monkeypatch.setattr(SourceTree, "build_qemu_port", lambda *_: builds.qemu_port)
    monkeypatch.setattr(SourceTree, "build_unix_port", lambda *_: builds.unix_port)
    status, out, _ = cli("verify --json --random 0", builds.directories["psd"].path)
    report = json.loads(out)
    assert status == 0
    assert report["bit_exact"]
    assert report["also_compared"]["events of streams"] > 1000
    count_pattern = r" \(([\d,]+) instructions\)"
    match = re.match(
        rf"viper module{count_pattern}, native module{count_pattern}, user C module{count_pattern} "
        r"under MicroPython 1.* \(cortex-m3\); "
        rf"native module{count_pattern} under .* \(cortex-m4\); viper module, native module, user C module under ",
        report["ran_on"],
    )
    viper_count, native_count, built_in_count, cortex_m4_count = (
        int(count.replace(",", "")) for count in match.groups()
    )
    assert report["cost"]["instructions"] == viper_count > max(native_count, built_in_count)
    assert cortex_m4_count < native_count


@pytest.mark.slow
def test_verify_runs_the_generated_file_under_the_installed_interpreter(builds, tmp_path, monkeypatch):
    monkeypatch.delenv("MPY_DIR", raising=False)
    monkeypatch.setenv("PATH", f"{builds.host.program.parent}{os.pathsep}{os.environ['PATH']}")
    directory = ps.generate(make_spectrum_model(size=32), "micropython", tmp_path)
    passing_result = ps.verify(directory, random=20)
    assert passing_result
    assert passing_result.cost.instructions is None
    assert re.match(
        r"viper module under the installed MicroPython 1\.\d+.*not the C modules.*MPY_DIR", passing_result.ran_on
    )

    text = (directory / "psd.py").read_text()
    (directory / "psd.py").write_text(text.replace("total += 1", "total += 2"))
    failing_result = ps.verify(directory, random=20)
    assert not failing_result
    assert failing_result.mismatches
    assert failing_result.selftest_failures
    assert failing_result.edited_files == ["psd.py"]
    for old_text, new_text, expected_message in [
        ("    workspace = _WORKSPACE\n", "    workspace = _WORKSPACE[:]\n", "MemoryError"),
        ("RECORD_LENGTH = const(32)", "RECORD_LENGTH = const(33)", "RECORD_LENGTH is 33, but the model has 32"),
        ("def selftest():", "def selftest(", "SyntaxError"),
    ]:
        (directory / "psd.py").write_text(text.replace(old_text, new_text))
        with pytest.raises(ps.PulsesmithError, match=f"the viper module: .*{expected_message}"):
            ps.verify(directory, random=0)


def test_verify_reports_missing_interpreter(tmp_path, monkeypatch):
    directory = ps.generate(make_spectrum_model(size=32), "micropython", tmp_path / "out")
    monkeypatch.delenv("MPY_DIR", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ps.PulsesmithError, match=r"apt install micropython.*MPY_DIR"):
        ps.verify(directory)
    monkeypatch.setenv("MPY_DIR", str(tmp_path))
    with pytest.raises(ps.PulsesmithError, match="not the source of MicroPython"):
        ps.verify(directory)


@pytest.mark.parametrize("name", ["class", "array", "main"])
def test_generate_rejects_reserved_module_name(name, tmp_path):
    with pytest.raises(ps.PulsesmithError, match="is reserved in MicroPython"):
        ps.generate(make_spectrum_model(size=32), "micropython", tmp_path / "out", name=name)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_invalid_buffers_raise_without_side_effects(module_runner):
    invalid_buffers = [
        "bytes(2 * n)",
        "bytearray(4 * n)",
        "bytearray(n)",
        "'x' * n",
        "[0] * n",
        "4096",
        "array('f', [0] * n)",
    ]
    calls = {
        "TypeError": [
            *(f"psd.classify({argument}, result)" for argument in [*invalid_buffers, "array('i', [0] * n)", "None"]),
            *(f"psd.classify(record, {argument})" for argument in [*invalid_buffers, "record", "None"]),
            *(f"stream.push({argument}, None)" for argument in invalid_buffers),
            *(f"stream.push(record, {argument})" for argument in [*invalid_buffers, "record"]),
            "psd.classify(record)",
            "psd.apply_thresholds(bytes(7), result)",
            "psd.apply_thresholds(limits, bytearray(16))",
            "stream.set_thresholds(list(limits))",
        ],
        "ValueError": [
            "psd.classify(record[1:], result)",
            "psd.classify(record + record, result)",
            "psd.classify(record, memoryview(result)[:3])",
            "psd.apply_thresholds(limits[1:], result)",
            "psd.apply_thresholds(limits, memoryview(result)[:3])",
            "stream.push(record, memoryview(result)[:6])",
            "stream.set_thresholds(limits + limits)",
            *(f"stream.set_thresholds(limits[:{i}] + array('i', [-1]) + limits[{i + 1}:])" for i in range(5)),
            "stream.set_thresholds(limits[:4] + array('i', [31]) + limits[5:])",
        ],
    }
    code = f"""
n, stream, limits = psd.RECORD_LENGTH, psd.Stream(), psd.thresholds()
record, result = array("H", [0] * n), array("i", [7] * 8)
for call in {[call for group in calls.values() for call in group]}:
    try:
        eval(call)
    except Exception as error:
        print((call, type(error).__name__))
print((list(result), stream.counts()["samples"]))
"""
    *exceptions, final_state = module_runner(code)
    assert exceptions == [(call, error) for error, group in calls.items() for call in group]
    assert final_state == ([7] * 8, 0)


@pytest.mark.slow
def test_codes_beyond_the_adcs_range_still_give_a_label(module_runner):
    length = module_runner.model.input.record_length
    words = np.random.default_rng(0).integers(0, 2**16, (40, length)) * (np.arange(length) >= np.arange(40)[:, None])
    code = f"""
result = array("i", [0] * 4)
print([psd.classify(words[start : start + {length}], result) for start in range(0, len(words), {length})])
"""
    (labels,) = module_runner(code, words=words)
    assert len(labels) == 40
    assert set(labels) <= {0, 1, 2}


@pytest.mark.slow
def test_thresholds_apply_without_allocating(module_runner):
    results = np.zeros(8, dtype=module_runner.model.result_type)
    results["score"] = [INT32.low, INT32.low + 1, -(2**30), -1, 0, 1, 2**30, INT32.high]
    results["charge"], results["reason"] = [-5, 0, 9, 10, 11, INT32.high, INT32.low, 99], [0] * 7 + [3]
    settings = [(0, INT32.low), (1, 10), (-1, -5), (INT32.high, 0), (INT32.low, INT32.high), (2**30 + 1, 0)]
    code = f"""
limits, stream, labels = psd.thresholds(), psd.Stream(), [0]
print(list(limits))
def handle_interrupt(result):
    micropython.heap_lock()
    stream.set_thresholds(limits)
    labels[0] = psd.apply_thresholds(limits, result)
    micropython.heap_unlock()
for limits[psd.CUT], limits[psd.SMALLEST_CHARGE] in {settings}:
    for fields in {results.tolist()}:
        result = array("i", fields)
        handle_interrupt(result)
        print((tuple(result), labels[0]))
"""
    default_thresholds, *actual = module_runner(code)
    assert default_thresholds == list(Thresholds.from_front_end(module_runner.model.front_end).model_dump().values())
    expected_batches = (
        Thresholds(cut=cut, smallest_charge=min_charge).applied(results, 2) for cut, min_charge in settings
    )
    assert actual == [(row, row[2]) for rows in expected_batches for row in rows.tolist()]


@pytest.mark.slow
def test_rates_match_reference(module_runner):
    words, stream = generate_stress_stream(module_runner.model, 60), Stream(module_runner.model)
    stream.push(words)
    code = """
stream = psd.Stream()
print(stream.rates_millihertz())
print((stream.push(words, None), stream.counts()["dropped"]))
print(stream.rates_millihertz())
"""
    initial_rates, push_counts, final_rates = module_runner(code, words=words)
    assert initial_rates == push_counts == (0, 0)
    assert stream.counts.piled_up
    assert all(final_rates)
    assert final_rates == pytest.approx(1000 * stream.counts.rates_hz, rel=1e-12, abs=1)


@pytest.mark.slow
def test_generated_readme_examples_run(module_runner, builds):
    blocks = re.findall(r"```python\n(.*?)```", (builds.directories["psd"].path / "README.md").read_text(), re.DOTALL)
    code = "\n".join(blocks).replace("import psd\n", "").replace("print(", "(")
    assert len(blocks) == 3
    assert module_runner(f"{code}print(stream.counts()['samples'])") == [256]


@pytest.mark.slow
def test_a_streams_time_carries_past_30_bits(builds):
    directory, stream = builds.directories["psd"], Stream(builds.directories["psd"].model)
    words = generate_stress_stream(directory.model, 8)
    times = stream.push(words)["time"].astype(int)
    time_offset = 2**30 - int(times[2]) // 32 * 32
    code = f"""
import viper_module as psd
from array import array
stream, events = psd.Stream(), array("i", [0] * 700)
# The counters of samples and of live samples, as after a long time without pulses.
stream._state[7] = stream._state[9] = {time_offset}
for i in range(stream.push(array("H", {words.tobytes()}), events)):
    print(events[7 * i + psd.TIME_HIGH] << 30 | events[7 * i + psd.TIME_LOW])
print(stream.counts()["samples"], stream.counts()["live"])
"""
    for interpreter in (builds.qemu_port, builds.host):
        actual = interpreter.run(code, {"viper_module.py": directory.get_file(".py").read_bytes()}).split()
        assert [int(value) - time_offset for value in actual] == [*times, stream.counts.samples, stream.counts.live]


@pytest.mark.slow
def test_interrupt_uses_a_separate_workspace(builds):
    directory = builds.directories["spectrum"]
    code = """
import viper_module as psd
psd._WORKSPACE[0] = 1
print(psd.selftest(), list(psd._WORKSPACE) == [1] + [0] * (len(psd._WORKSPACE) - 1))
psd._INTERRUPT_WORKSPACE[0] = 1
try:
    psd.selftest()
except RuntimeError:
    print("rejected")
"""
    assert builds.qemu_port.run(code, {"viper_module.py": directory.get_file(".py").read_bytes()}).split() == [
        "0",
        "True",
        "rejected",
    ]


@pytest.mark.slow
def test_a_pico_has_the_memory_to_compile_the_viper_module(builds, tmp_path):
    for name, model in {"fft": add_front_end(make_spectrum_model()), "gates": builds.directories["psd"].model}.items():
        directory = OutputDirectory.open(ps.generate(model, "micropython", tmp_path / name))
        assert can_import(builds.qemu_port, directory, 110_000)
        assert not can_import(builds.qemu_port, directory, 20_000)


@pytest.mark.slow
def test_the_timer_counts_instructions(builds):
    code = f"""
import machine, micropython
@micropython.asm_thumb
def count_down(r0):
    label(loop_start)
    sub(r0, 1)
    bne(loop_start)
for iteration_count in (1, 1, 50_001):
    start = machine.mem32[{TIMER_ADDRESS + 4}]
    count_down(iteration_count)
    print(start - machine.mem32[{TIMER_ADDRESS + 4}])
"""
    _, short_ticks, long_ticks = map(int, builds.qemu_port.run(code, {}).split())
    assert (long_ticks - short_ticks) / TICKS_PER_INSTRUCTION == pytest.approx(100_000, rel=0.005)


def test_the_cmake_file_names_the_modules_sources(tmp_path):
    require_tools("cmake")
    ps.generate(make_spectrum_model(size=32), "micropython", tmp_path / "a board")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.13)\nproject(port C)\nset(CMAKE_EXPORT_COMPILE_COMMANDS ON)\n"
        'add_library(usermod INTERFACE)\ninclude("a board/micropython.cmake")\n'
        "add_library(firmware)\ntarget_link_libraries(firmware usermod)\n"
    )
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build"], check=True, capture_output=True)
    commands = json.loads((tmp_path / "build" / "compile_commands.json").read_text())
    assert {entry["file"].rpartition("/")[2]: "-O2" in entry["command"] for entry in commands} == {
        "psd_module.c": False,
        "psd.c": True,
    }
