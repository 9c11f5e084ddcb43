"""The generated C is bit-exact and free of warnings, for every model shape, kernel and compiler."""

import re
from itertools import cycle, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pulsesmith as ps
from pulsesmith.model.stages.fft import SIZES
from pulsesmith.targets.c_build import write_harness
from pulsesmith.targets.output_directory import OutputDirectory
from pulsesmith.targets.stream_verification import StreamTestCase
from tests.support.compilers import (
    BOARDS_BY_CORE,
    KERNEL_CORES,
    SANITIZER_FLAGS,
    STRICT_FLAGS,
    assert_bit_exact,
    assert_bit_exact_in_qemu,
    assert_bit_exact_without_library_calls,
    run_command,
)
from tests.support.models import add_energy_stages, make_gates_model, make_spectrum_model
from tests.support.requirements import require_tools
from tests.support.shapes import (
    BACKGROUND_CASES,
    MODELS,
    build_constant_model,
    make_float_layers,
    requantize_model,
)


def zip_with_cycle(cases, choices):
    """Pair each of `cases` with one of `choices`. benchmarks/bit_exact.py runs the full product, which is slow."""
    return list(zip(cases, cycle(choices)))


@pytest.mark.parametrize("shape", MODELS)
def test_model_shape_is_bit_exact_on_host(shape, tmp_path):
    assert_bit_exact(MODELS[shape](), "c", tmp_path)


@pytest.mark.parametrize("core", KERNEL_CORES)
@pytest.mark.parametrize("shape", MODELS)
def test_model_shape_is_bit_exact_on_kernel_without_library_calls(shape, core, arm, tmp_path):
    assert_bit_exact_without_library_calls(MODELS[shape](), core, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adc", "core"), zip_with_cycle(product([False, True], range(16, 7, -1)), ("c", *KERNEL_CORES)), ids=str
)
def test_adc_format_is_bit_exact(adc, core, arm, tmp_path):
    signed, bits = adc
    assert_bit_exact(make_spectrum_model(bits=bits, signed=signed, seed=bits), core, tmp_path, random=2000)


@pytest.mark.slow
def test_million_random_records_are_bit_exact_on_host(reference_model, tmp_path):
    assert_bit_exact(reference_model, "c", tmp_path, random=1_000_000)


@pytest.mark.parametrize("core", ["cortex-m7", "cortex-m33"])
def test_cortex_m7_and_m33_are_bit_exact(reference_model, core, arm, tmp_path):
    for model in (reference_model, requantize_model(make_gates_model(), 8)):
        assert_bit_exact(model, core, tmp_path)


@pytest.mark.parametrize(
    ("biases", "label", "score"), [((0,), 0, 0), ((1,), 1, 1), ((-1,), 0, -1), ((5, 5, 5), 0, 0), ((3, 7, 7), 1, 0)]
)
def test_tie_selects_lowest_label(biases, label, score, target, tmp_path):
    model = make_spectrum_model(size=32, classes=tuple("abc"[: max(len(biases), 2)]), score_shift=0)
    layer = model.layers[0].model_copy(update={"biases": biases, "weights": ((0,) * 17,) * len(biases)})
    model = model.model_copy(update={"layers": (layer,)})
    assert set(model.reference(ps.worst_cases(model))[["label", "score"]].tolist()) == {(label, score)}
    assert_bit_exact(model, target, tmp_path, random=4)


@pytest.mark.parametrize(("biases", "background", "cut", "label", "score"), BACKGROUND_CASES)
def test_non_background_class_requires_score_above_cut(biases, background, cut, label, score, tmp_path):
    model = build_constant_model(biases, background, cut)
    assert set(model.reference(ps.random_records(model, 8))[["label", "score"]].tolist()) == {(label, score)}
    assert_bit_exact(model, "c", tmp_path, random=4)


@st.composite
def draw_model(draw):
    common_options = {
        "start": draw(st.integers(0, 9)),
        "baseline": (draw(st.integers(0, 9)), 2 ** draw(st.integers(0, 8))),
        "bits": draw(st.integers(8, 16)),
        "signed": draw(st.booleans()),
        "polarity": draw(st.sampled_from(["positive", "negative"])),
        "classes": tuple("abcd"[: draw(st.integers(2, 4))]),
    }
    hidden, search_start = draw(st.lists(st.integers(1, 9), max_size=2)), draw(st.integers(0, 20))

    def draw_energy_options(span):
        search_length = draw(st.integers(1, 50))
        anchors, class_count = (
            st.integers(search_start, search_start + search_length - 1),
            len(common_options["classes"]),
        )
        return {
            "anchors": draw(st.none() | st.tuples(anchors, anchors).map(sorted)),
            "background": draw(st.none() | st.integers(0, class_count - 1)) if class_count > 2 else None,
            "edge": draw(st.integers(0, search_length // 2)),
            "max_shift": draw(st.integers(0, 30)),
            "search": (search_start, search_start + search_length),
            "block": draw(st.integers(1, min(span, 70))),
        }

    if draw(st.booleans()):
        widths = draw(st.lists(st.integers(1, 90), min_size=2, max_size=34))
        return requantize_model(
            make_gates_model(widths=widths, hidden=hidden[:1], **common_options, **draw_energy_options(sum(widths))),
            *hidden,
        )
    size, decimation = draw(st.sampled_from(SIZES)), draw(st.integers(1, 5))
    points = draw(st.integers(2, size))
    model = make_spectrum_model(
        size=size,
        bin_count=draw(st.none() | st.integers(2, size // 4)),
        points=points,
        decimation=decimation,
        samples_per_point=draw(st.integers(1, decimation)),
        hidden=hidden,
        score_shift=draw(st.integers(0, 16)),
        **common_options,
    )
    return add_energy_stages(model, **draw_energy_options(points)) if draw(st.booleans()) else model


@pytest.mark.slow
@settings(max_examples=25)
@given(model=draw_model(), target=st.sampled_from(("c", *KERNEL_CORES)))
def test_random_model_is_bit_exact(model, target, tmp_path_factory):
    require_tools("arm-none-eabi-gcc", "qemu-system-arm")
    assert_bit_exact(model, target, tmp_path_factory.mktemp("any"), random=200)


FLAGS_BY_CORE = {
    "cortex-m4": ["-O0", "-Os", "-O3", "-mno-unaligned-access", "-mfloat-abi=hard", "-flto", "-ffixed-r10"],
    "cortex-m0": ["-O0", "-Os", "-fno-omit-frame-pointer"],
    # The last has no Helium, so it gets the packed instructions.
    "cortex-m55": ["-O0", "-O3", "-mcpu=cortex-m55+nomve"],
}
# Together, these models use every primitive.
COVERAGE_MODELS = {
    "spectrum": lambda: make_spectrum_model(hidden=(3,)),
    "gates": lambda: requantize_model(make_gates_model(edge=2), 8),
    "long-search": MODELS["long-search"],
}


@pytest.mark.parametrize(("core", "flag"), [(core, flag) for core, flags in FLAGS_BY_CORE.items() for flag in flags])
@pytest.mark.parametrize("shape", COVERAGE_MODELS)
def test_kernel_is_bit_exact_with_other_compiler_flags(shape, core, flag, arm, tmp_path):
    model = COVERAGE_MODELS[shape]()
    assert_bit_exact_in_qemu(model, core, ps.generate(model, core, tmp_path / "out"), tmp_path, [flag])


@pytest.mark.parametrize("core", KERNEL_CORES)
@pytest.mark.parametrize("shape", COVERAGE_MODELS)
def test_kernel_is_bit_exact_with_clang(shape, core, arm, tmp_path):
    require_tools("clang")
    model = COVERAGE_MODELS[shape]()
    directory, flags = ps.generate(model, core, tmp_path / "out"), BOARDS_BY_CORE[core].compile_command[1:]
    run_command(
        "clang",
        "--target=arm-none-eabi",
        "-ffreestanding",
        *flags,
        *STRICT_FLAGS,
        "-c",
        directory / "psd.c",
        cwd=tmp_path,
    )
    (directory / "psd.c").write_text("")
    assert_bit_exact_in_qemu(model, core, directory, tmp_path, ["psd.o"])


ARM_GCC, ARM_CLANG = "arm-none-eabi-gcc", "clang --target=arm-none-eabi -ffreestanding"
# Each target has its own file, whose portable fallback must also compile for any other core.
COMPILERS = [
    ("c", "gcc"),
    ("cortex-m0", f"{ARM_GCC} -mcpu=cortex-m0plus"),
    ("cortex-m55", f"{ARM_CLANG} -mcpu=cortex-m55 -mfloat-abi=hard"),
    ("cortex-m4", f"{ARM_GCC} -mcpu=cortex-m4"),
    ("c", "clang"),
    ("cortex-m55", f"{ARM_GCC} -mcpu=cortex-m55 -mfloat-abi=hard"),
    ("cortex-m0", f"{ARM_CLANG} -mcpu=cortex-m0plus"),
    ("cortex-m55", f"{ARM_GCC} -mcpu=cortex-a9 -marm"),
    ("cortex-m4", f"{ARM_CLANG} -mcpu=cortex-m4"),
]


@pytest.mark.parametrize(
    ("shape", "build"),
    dict.fromkeys([*product(["front-end", "fir-restorer"], COMPILERS), *zip_with_cycle([*MODELS, *MODELS], COMPILERS)]),
    ids=str,
)
def test_source_compiles_without_warnings(shape, build, tmp_path):
    target, compiler = build
    require_tools(compiler.split()[0])
    ps.generate(MODELS[shape](), target, tmp_path)
    sources = ["psd.c", "psd_selftest.c"] + ["psd_example.c"] * ("freestanding" not in compiler)
    run_command(*compiler.split(), *STRICT_FLAGS, "-c", *sources, cwd=tmp_path)


# The code has no heap, and the leak checker does not start in every container.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_front_end_passes_sanitizers(compiler, tmp_path):
    require_tools(compiler)
    model = MODELS["front-end"]()
    directory = OutputDirectory.open(ps.generate(model, "cortex-m4", tmp_path / "out"))
    (tmp_path / "main.c").write_text("void harness_run_script(void);\nint main(void) { harness_run_script(); }\n")
    sources = write_harness(directory, tmp_path, "harness/host.c.j2")
    run_command(compiler, *SANITIZER_FLAGS, *sources, "main.c", "-o", "main", cwd=tmp_path)
    stream_test = StreamTestCase(model, ps.worst_cases(model), tmp_path)
    run_command("./main", cwd=tmp_path, env=NO_LEAK_CHECK)
    for description, actual, expected in stream_test.build_comparisons():
        assert len(expected), description
        assert np.array_equal(actual, expected), description


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "compiler"), zip_with_cycle(MODELS, ["gcc", "clang"]))
def test_example_program_passes_sanitizers(compiler, shape, tmp_path):
    require_tools(compiler)
    model = MODELS[shape]()
    ps.generate(model, "c", tmp_path)
    run_command(compiler, *SANITIZER_FLAGS, "psd.c", "psd_example.c", "-o", "example", cwd=tmp_path)
    records = np.concatenate([ps.worst_cases(model), ps.random_records(model, 100)])
    records = np.concatenate([records[:24], records[24 :: records.size // 2**21 + 1]])
    text = "\n".join(",".join(map(str, record)) for record in records.tolist())
    output = run_command("./example", cwd=tmp_path, input=text, env=NO_LEAK_CHECK)
    expected = [
        f"{model.label_names[label]}: score {score}, charge {charge}"
        for score, charge, label, *_ in model.reference(records).tolist()
    ]
    counts = np.bincount(model.reference(records)["label"], minlength=len(model.classes) + model.rejects)
    expected += [f"{count} x {name}" for count, name in zip(counts, model.label_names, strict=False)]
    assert output.splitlines() == expected


def test_readme_commands_succeed(reference_model, target, tmp_path):
    readme = (ps.generate(reference_model, target, tmp_path, name="ng") / "README.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", readme, re.DOTALL))
    assert run_command("sh", "-ec", script, cwd=tmp_path) == "passed\n"


def test_cortex_m0_reciprocal_is_exact_for_all_inputs(arm, tmp_path):
    model = make_gates_model()
    source = ps.generate(model, "cortex-m0", tmp_path / "out") / "psd.c"
    sweep_statement = (
        "for (uint32_t v = 32768; v < 65536; v++) if (compute_reciprocal(v) != 0x80000000u / v) __builtin_trap();"
    )
    source.write_text(re.sub(r"psd_model_hash\(void\) \{", rf"\g<0> {sweep_statement}", source.read_text(), count=1))
    assert sweep_statement in source.read_text()
    assert_bit_exact_in_qemu(model, "cortex-m0", source.parent, tmp_path, [])


def test_quantized_gates_network_fits_32_bits_and_is_accurate():
    model, float_layers = requantize_model(make_gates_model(), 16), make_float_layers(8, 16, 1)
    values = model.compute_activations(model.conditioning(ps.random_records(model, 2000)))
    float_outputs = (
        np.maximum(values[0] @ float_layers[0].weights.T + float_layers[0].biases, 0) @ float_layers[1].weights.T
        + float_layers[1].biases
    )
    assert (
        np.abs(values[-1] * 2**model.decision.shift / model.decision.unit - float_outputs).max()
        < 0.002 * float_outputs.std()
    )
    ranges = model.compute_layer_ranges()
    assert max(value_range.high for value_range in ranges[1]) < 2**15
    for layer, inputs in zip(model.layers, ranges, strict=False):
        assert (
            max(
                sum_range.signed_bits
                for sum_range in layer.compute_accumulator_ranges(inputs, model.conditioning.divisor_range)
            )
            == 32
        )
