"""The vectorized batch call, on the host and on the Cortex-A cores."""

import platform
import re
import subprocess

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.codegen.c import pipeline
from pulsesmith.targets import TARGETS
from pulsesmith.targets.zynq.cortex_a import A9, A53
from tests.support.compilers import (
    SANITIZER_FLAGS,
    STRICT_FLAGS,
    generate_test_records,
    run_command,
)
from tests.support.models import (
    ALIGNED_MODELS,
    add_front_end,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools, skip_or_fail
from tests.support.shapes import MODELS, replace_fields

PROCESSORS = {processor.core: processor for processor in (A9, A53)}
# Reads records into a buffer of exactly their size, and writes their results.
BATCH_PROGRAM = """#include <stdio.h>
#include <stdlib.h>
#include "psd.h"
int main(int argc, char **argv)
{
    for (int argument = 1; argument < argc; argument++) {
        const size_t size = (size_t)atoi(argv[argument]);
        psd_sample_t *records = malloc(size * 2 * PSD_RECORD_LENGTH);
        psd_result_t *results = malloc(size * sizeof *results);
        if (fread(records, 2 * PSD_RECORD_LENGTH, size, stdin) != size) return 1;
        psd_classify_batch(records, size, results);
        for (size_t i = 0; i < size; i++) fwrite(results + i, RESULT_BYTES, 1, stdout);
    }
    return 0;
}
"""


def make_extreme_weight_model():
    """Return a model whose weights are at the limits of 16 bits, on inputs of 17 bits."""
    model = make_mlp_model(points=40, hidden=(), bits=16, weight_bits=16)
    return replace_fields(
        model,
        layers=[
            model.layers[0].model_dump()
            | {"weights": [[weight] * 40 for weight in (-(2**15), 2**15 - 1, 128)], "shift": 7}
        ],
    )


def make_long_record_model():
    model = make_gates_model(widths=(30, 77, 400), bits=16)
    return replace_fields(model, input=model.input.model_dump() | {"record_length": 1024})


def make_high_valley_floor_model():
    """Return a model whose pile-up limit exceeds 16 bits for high pulses only."""
    model = make_gates_model(widths=(9, 70, 30), bits=13, signed=True, block=4)
    pile_up = {"block": 4, "floor": 5000, "slope": 2000}
    return replace_fields(model, rejection=model.rejection.model_dump() | {"pile_up": pile_up})


SHAPES = MODELS | {
    "16-bit-scan-limit": lambda: make_gates_model(widths=(5, 60, 1, 77), bits=14, polarity="positive", block=2),
    "high-valley-floor": make_high_valley_floor_model,
    "long-record": make_long_record_model,
    "extreme-weights": make_extreme_weight_model,
    "fft-128": lambda: make_spectrum_model(size=128, bits=16, signed=True),
    "fft-512": lambda: make_spectrum_model(size=512, points=300, hidden=(3,)),
    "fft-1024": lambda: make_spectrum_model(size=1024, bits=15),
    "short-window": lambda: make_gates_model(widths=(2, 3), search=(8, 12), block=2),
}


def has_host_macro(compiler, macro):
    if platform.machine() != "x86_64":
        return False
    return macro in run_command(compiler, "-march=native", "-dM", "-E", "-x", "c", "-", input="")


def build_simd_layout(model, target):
    return pipeline.build_source_context(model, TARGETS[target])["simd"]


def require_processor(processor):
    require_tools(processor.compile_command[0], processor.emulator)


def assert_program_is_bit_exact(model, compiler, runner, directory):
    (directory / "main.c").write_text(BATCH_PROGRAM)
    run_command(
        *compiler, f"-DRESULT_BYTES={model.result_type.itemsize}", "psd.c", "main.c", "-o", "main", cwd=directory
    )
    records, batch_sizes = generate_test_records(model), [0, 1, 7, 8, 9, 15, 16, 33, 47, 64]
    batch_sizes.append(len(records) - sum(batch_sizes))
    process = subprocess.run(
        [*runner, "./main", *map(str, batch_sizes)], cwd=directory, input=records.tobytes(), capture_output=True
    )
    assert process.returncode == 0, process.stderr
    assert np.array_equal(np.frombuffer(process.stdout, model.result_type), model.reference(records))


@pytest.mark.parametrize(
    ("shape", "compiler", "extension"),
    [
        ("plain", "gcc", "AVX-512"),
        ("gates", "gcc", "AVX-512"),
        ("extreme-weights", "gcc", "AVX-512"),
        ("lowest-bins", "clang", "AVX-512"),
        ("unsigned-16", "gcc", "AVX2"),
        ("long-record", "clang", "AVX2"),
        ("16-bit-scan-limit", "gcc", "AVX2"),
        ("high-valley-floor", "clang", "AVX2"),
    ],
)
def test_x86_vector_extension_is_bit_exact(shape, compiler, extension, tmp_path, monkeypatch):
    require_tools(compiler)
    if extension == "AVX-512" and not has_host_macro(compiler, "__AVX512BW__"):
        # Installing a tool cannot fix this, so the test is skipped in CI too.
        pytest.skip("this processor has no AVX-512BW, so the 32-lane batch call was not run")
    if extension == "AVX2" and not has_host_macro(compiler, "__AVX2__"):
        skip_or_fail("this processor has no AVX2")
    flags = "-march=native" if extension == "AVX-512" else "-march=haswell"
    monkeypatch.setenv("CC", compiler)
    model = SHAPES[shape]()
    records = generate_test_records(model)
    loaded_firmware = ps.compile(ps.generate(model, "c", tmp_path), flags=f"-Wall -Wextra -Werror {flags}")
    assert np.array_equal(loaded_firmware(records), model.reference(records))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["two-points", "short-window", "aligned-mlp"])
def test_batch_of_any_length_stays_within_array_bounds(shape, tmp_path):
    require_tools("gcc")
    ps.generate(model := SHAPES[shape](), "c", tmp_path)
    compiler = ["gcc", *SANITIZER_FLAGS]
    assert_program_is_bit_exact(model, compiler, ["env", "ASAN_OPTIONS=detect_leaks=0"], tmp_path)


@pytest.mark.parametrize("core", PROCESSORS)
@pytest.mark.parametrize("shape", ["padded", "skipping", "mlp-wide", "gates"])
def test_cortex_a_is_bit_exact_on_bare_metal_within_stack_bound(shape, core, tmp_path):
    require_processor(PROCESSORS[core])
    model = add_front_end(SHAPES[shape]()) if shape == "gates" else SHAPES[shape]()
    verification = ps.verify(ps.generate(model, core, tmp_path), random=300)
    assert verification.bit_exact, verification
    assert verification.also_compared["results of batches"] == verification.events
    # The batch call also reads the samples that decimation skips, which costs instructions.
    assert verification.cost.batch_instructions < verification.cost.instructions * (1.25 if shape == "skipping" else 1)
    assert verification.cost.ram_bytes <= 16 * build_simd_layout(model, core).stack_vector_count
    if model.front_end:
        assert verification.also_compared["events of streams"] > 40
        assert verification.cost.idle_instructions > 0


@pytest.mark.parametrize("core", PROCESSORS)
def test_batch_with_planar_fft_and_hidden_layer_costs_no_more_than_a_loop(core, tmp_path):
    require_processor(PROCESSORS[core])
    verification = ps.verify(ps.generate(SHAPES["unsigned-16"](), core, tmp_path), random=300)
    assert verification.bit_exact, verification
    assert verification.cost.batch_instructions < verification.cost.instructions + 10


@pytest.mark.parametrize(("core", "cmsis_instructions"), [("cortex-a9", 2595), ("cortex-a53", 2725)])
def test_reference_model_needs_fewer_instructions_than_cmsis(reference_model, core, cmsis_instructions, tmp_path):
    require_processor(PROCESSORS[core])
    verification = ps.verify(ps.generate(reference_model, core, tmp_path), random=300)
    assert verification.bit_exact
    assert 1000 < verification.cost.batch_instructions <= cmsis_instructions / 2
    assert verification.cost.instructions <= 0.55 * cmsis_instructions


def assert_linux_program_is_bit_exact(model, core, compiler, directory):
    (gcc, *flags), emulator = PROCESSORS[core].compile_command, PROCESSORS[core].emulator.replace("-system", "")
    require_tools(gcc, emulator, compiler)
    ps.generate(model, core, directory)
    command = [gcc] if compiler == "gcc" else ["clang", f"--target={PROCESSORS[core].triple}"]
    assert_program_is_bit_exact(
        model, [*command, *flags, *STRICT_FLAGS, "-static"], [emulator, "-cpu", core], directory
    )


@pytest.mark.parametrize("core", PROCESSORS)
@pytest.mark.parametrize(("compiler", "shape"), [("gcc", "spectrum"), ("clang", "unnormalised")])
def test_cortex_a_is_bit_exact_on_linux_without_warnings(core, compiler, shape, tmp_path):
    assert_linux_program_is_bit_exact(SHAPES[shape](), core, compiler, tmp_path)


@pytest.mark.parametrize(
    ("core", "compiler", "shape"),
    [
        ("cortex-a9", "clang", "fft-128"),
        ("cortex-a53", "gcc", "fft-512"),
        ("cortex-a9", "gcc", "fft-1024"),
        pytest.param("cortex-a53", "gcc", "fft-128", marks=pytest.mark.exhaustive),
        pytest.param("cortex-a9", "gcc", "fft-512", marks=pytest.mark.exhaustive),
        pytest.param("cortex-a53", "clang", "fft-1024", marks=pytest.mark.exhaustive),
    ],
)
def test_planar_fft_is_bit_exact_at_other_sizes(core, compiler, shape, tmp_path):
    assert_linux_program_is_bit_exact(SHAPES[shape](), core, compiler, tmp_path)


@pytest.mark.parametrize(
    ("core", "shape", "flag"),
    [
        ("cortex-a9", "padded", "-marm"),
        ("cortex-a9", "fir-packed", "-O0"),
        ("cortex-a9", "two-points", "-mfpu=vfpv3-d16"),
        ("cortex-a9", "fft-128", "-mfpu=vfpv3-d16"),
        pytest.param("cortex-a9", "plain", "-O0", marks=pytest.mark.exhaustive),
        pytest.param("cortex-a53", "plain", "-O0", marks=pytest.mark.exhaustive),
        pytest.param("cortex-a53", "plain", "-mgeneral-regs-only", marks=pytest.mark.exhaustive),
        ("cortex-a53", "short-window", "-mgeneral-regs-only"),
    ],
)
def test_cortex_a_is_bit_exact_with_other_compiler_flags(core, shape, flag, tmp_path):
    emulator = PROCESSORS[core].emulator.replace("-system", "")
    require_tools(PROCESSORS[core].compile_command[0], emulator)
    ps.generate(model := SHAPES[shape](), core, tmp_path)
    assert_program_is_bit_exact(
        model, [*PROCESSORS[core].compile_command, *STRICT_FLAGS, flag, "-static"], [emulator], tmp_path
    )


@pytest.mark.parametrize(("core", "prefix"), [("cortex-a9", "arm-none-eabi"), ("cortex-a53", "aarch64-linux-gnu")])
def test_source_needs_no_c_library_or_its_headers(core, prefix, tmp_path):
    require_tools(gcc := f"{prefix}-gcc")
    ps.generate(ALIGNED_MODELS["lowest-bins"](), core, tmp_path)
    freestanding_flags = [
        "-ffreestanding",
        "-nostdinc",
        "-isystem",
        run_command(gcc, "-print-file-name=include").strip(),
    ]
    run_command(
        gcc, *PROCESSORS[core].compile_command[1:], *STRICT_FLAGS, *freestanding_flags, "-c", "psd.c", cwd=tmp_path
    )
    assert "simd_classify_group" in run_command(f"{prefix}-nm", "psd.o", cwd=tmp_path)
    assert re.findall(r"U (\w+)", run_command(f"{prefix}-nm", "psd.o", cwd=tmp_path)) == []


def test_cortex_a9_vector_division_is_exact(tmp_path):
    require_tools(A9.compile_command[0], "qemu-arm")
    ps.generate(make_gates_model(), "cortex-a9", tmp_path)
    (tmp_path / "main.c").write_text("""#include "psd.c"
int main(void)
{
    /* Every 16-bit divisor, then larger steps. The numerators are the maximum and those near the last multiple. */
    for (uint32_t d = 1; d <= INT32_MAX; d += 1 + d / 65536) {
        const int32_t q = INT32_MAX / d, multiple = q * d;
        const simd_int32_t numerators = {INT32_MAX, multiple, multiple - 1, d - 1};
        const simd_int32_t quotients = simd_divide(numerators, simd_broadcast(d), 31);
        if (quotients[0] != q || quotients[1] != q || quotients[2] != q - 1 || quotients[3]) return 1;
        if (divide_unsigned(multiple - 1, d) != q - 1 || divide_unsigned(0x80000000u, d) != 0x80000000u / d) return 1;
        /* A quotient of 26 bits takes one iteration less. */
        const int32_t max_quotient = q >> 26 ? (1 << 26) - 1 : q;
        const simd_int32_t short_quotients =
            simd_divide((simd_int32_t){max_quotient * d, max_quotient * d - 1}, simd_broadcast(d), 26);
        if (short_quotients[0] != max_quotient || short_quotients[1] != max_quotient - 1) return 1;
    }
    return 0;
}
""")
    run_command(*A9.compile_command, "-static", "main.c", "-o", "main", cwd=tmp_path)
    run_command("qemu-arm", "./main", cwd=tmp_path)


@pytest.mark.parametrize("target", ["c", "cortex-a53"])
def test_verify_detects_error_in_batch_call_only(target, tmp_path):
    if target != "c":
        require_processor(A53)
    source = ps.generate(make_gates_model(), target, tmp_path) / "psd.c"
    source.write_text(
        source.read_text().replace("results[lane].charge = charge;", "results[lane].charge = charge + !lane;")
    )
    verification = ps.verify(tmp_path, random=100)
    assert 0 < verification.mismatches < verification.events
    assert "results of batches" in verification.first_mismatch


def test_batch_call_is_loop_if_vectors_are_slower_or_need_too_much_stack():
    assert build_simd_layout(make_spectrum_model(size=1024, decimation=16, samples_per_point=16), "c")
    single_unit_model = make_mlp_model(hidden=(), classes=("a", "b"), bits=16)
    for model in (
        make_fir_model(),
        make_spectrum_model(size=32, decimation=40),
        make_mlp_model(points=3000, hidden=()),
        single_unit_model,
    ):
        assert build_simd_layout(model, "c") is None
    assert build_simd_layout(make_spectrum_model(), "cortex-m4") is None
