"""A generated directory as a library in other build systems."""

import json

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.compilers import run_command
from tests.support.instrument import change_sample_rate
from tests.support.models import add_front_end, make_fir_model, make_gates_model, make_mlp_model
from tests.support.requirements import require_tools
from tests.support.stream_inputs import build_rectangular_pulses

TWO_MODEL_PROGRAM = """
#include <stdio.h>
#include "left.h"
#include "right.h"
int main(void)
{
    printf("%s %s", left_model_hash(), right_model_hash());
    return left_selftest() + right_selftest();
}
"""
# A stub of the Zephyr CMake extensions that the module uses.
ZEPHYR_STUB = """
macro(zephyr_library_named name)
  set(ZEPHYR_CURRENT_LIBRARY ${name})
  add_library(${name} STATIC "")
  target_link_libraries(${name} PUBLIC zephyr_interface)
endmacro()
function(zephyr_library_sources)
  target_sources(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_library_compile_definitions)
  target_compile_definitions(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_library_compile_options)
  target_compile_options(${ZEPHYR_CURRENT_LIBRARY} PRIVATE ${ARGN})
endfunction()
function(zephyr_include_directories)
  target_include_directories(zephyr_interface INTERFACE ${ARGN})
endfunction()
add_library(zephyr_interface INTERFACE)
set(CONFIG_LEFT_CLASSIFIER y)
set(CONFIG_RIGHT_CLASSIFIER y)
"""
# An Arduino board definition for the host.
ARDUINO_BOARD_FILES = {
    "boards.txt": "here.name=here\nhere.build.core=here\nhere.build.board=HERE\n",
    "platform.txt": """name=here
version=1.0.0
flags=-Os -Wall -Werror -DARDUINO=10800 {includes} "{source_file}"
recipe.c.o.pattern=cc -c {flags} -o "{object_file}"
recipe.cpp.o.pattern=c++ -c {flags} -o "{object_file}"
recipe.preproc.macros=c++ -w -x c++ -E -CC -DARDUINO=10800 {includes} "{source_file}" -o "{preprocessed_file_path}"
recipe.ar.pattern=ar rcs "{archive_file_path}" "{object_file}"
recipe.c.combine.pattern=c++ {object_files} "{archive_file_path}" -o "{build.path}/sketch.elf"
tools.ctags.pattern=arduino-ctags -u --language-force=c++ -f - --c++-kinds=svpf --fields=KSTtzns "{source_file}"
""",
    # The board's USB port opens after one second, and a conversion takes 10 microseconds.
    "cores/here/Arduino.h": """#include <cstdint>
#include <iostream>
enum { A0, INPUT };
extern uint32_t now;
int analogRead(int);
int digitalRead(int);
inline uint32_t micros() { return now++; }
inline uint32_t millis() { return micros() / 1000; }
inline void analogReadResolution(int) {}
inline void pinMode(int, int) {}
struct Port {
    void begin(long) {}
    operator bool() { return now > 1000000; }
    template <class T> void print(T value) { if (*this) std::cout << value; }
    template <class T> void println(T value) { if (*this) std::cout << value << "\\n"; }
};
static Port Serial;
""",
    # The standard input has a code and the trigger pin's level for each sample. The last pair remains.
    "cores/here/main.cpp": """#include <cstdio>
unsigned now;
static int code, level;
int analogRead(int) { now += 10; return scanf("%d %d", &code, &level), code; }
int digitalRead(int) { return level; }
void setup();
void loop();
int main() { setup(); loop(); }
""",
}


def build_with_cmake(directory):
    require_tools("cmake", "cc")
    run_command("cmake", "-B", "build", cwd=directory)
    run_command("cmake", "--build", "build", cwd=directory)
    return directory / "build"


@pytest.mark.slow
@pytest.mark.parametrize(
    "cmake_commands",
    [
        'add_subdirectory("left side")\nadd_subdirectory(right)\nlink_libraries(left::left right::right)',
        f'{ZEPHYR_STUB}add_subdirectory("left side/zephyr")\nadd_subdirectory(right/zephyr)\n'
        "link_libraries(left_classifier right_classifier)",
    ],
    ids=["cmake", "zephyr"],
)
def test_two_models_link_into_one_image(cmake_commands, tmp_path):
    left, right = add_front_end(make_gates_model()), add_front_end(make_gates_model(seed=1))
    ps.generate(left, "c", tmp_path / "left side", name="left")
    ps.generate(right, "cortex-m4", tmp_path / "right", name="right")
    (tmp_path / "main.c").write_text(TWO_MODEL_PROGRAM)
    lines = ["cmake_minimum_required(VERSION 3.13)", "project(both C)", cmake_commands, "add_executable(both main.c)"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    assert run_command(build_with_cmake(tmp_path) / "both", cwd=tmp_path) == f"{left.hash} {right.hash}"


def test_ctest_runs_selftest(tmp_path):
    assert "100% tests passed, 0 tests failed out of 1" in run_command(
        "ctest", cwd=build_with_cmake(ps.generate(make_fir_model(), "c", tmp_path))
    )


def test_manifests_reference_existing_files(tmp_path):
    import kconfiglib
    import yaml

    ps.generate(make_mlp_model(), "c", tmp_path, name="Probe_2")
    module = yaml.safe_load((tmp_path / "zephyr/module.yml").read_text())
    (symbol,) = kconfiglib.Kconfig(str(tmp_path / module["build"]["kconfig"])).unique_defined_syms
    assert symbol.str_value == "y"
    assert f"if(CONFIG_{symbol.name})" in (tmp_path / module["build"]["cmake"] / "CMakeLists.txt").read_text()
    _, *source_filters = json.loads((tmp_path / "library.json").read_text())["build"]["srcFilter"].split()
    assert [(tmp_path / source_filter[2:-1]).is_file() for source_filter in source_filters] == [True, True]


def run_arduino_sketch(model, sample_rate_hz, codes, trigger_levels, directory):
    """Return the lines that the sketch prints after those of its self-test."""
    require_tools("arduino-builder", "c++")
    model = change_sample_rate(model, sample_rate_hz)
    for name, text in ARDUINO_BOARD_FILES.items():
        (path := directory / "hardware/test/here" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    sketch = ps.generate(model, "c", directory / "libraries/psd") / "examples/Count/Count.ino"
    (build_directory := directory / "build").mkdir()
    options = ["-hardware", "hardware", "-tools", "hardware", "-libraries", "libraries", "-fqbn", "test:here:here"]
    run_command("arduino-builder", *options, "-build-path", build_directory, sketch, cwd=directory)
    samples = "".join(f"{code} {level:d}\n" for code, level in zip(codes, trigger_levels, strict=True))
    lines = run_command(build_directory / "sketch.elf", input=samples).splitlines()
    assert lines[:2] == [f"{model.hash}: the self-test passed"] * 2
    return lines[2:]


@pytest.mark.slow
def test_arduino_sketch_measures_rates_of_stream(stream_model, tmp_path):
    pulses = [(start, 2 + start % 30, 300) for start in range(200, 19_000, 701)]
    codes = build_rectangular_pulses(*pulses, sample_count=20_000)
    lines = run_arduino_sketch(stream_model, 20_000, codes, np.zeros(len(codes), int), tmp_path)
    stream = ps.Stream(stream_model)
    assert len(stream.push(codes)) == len(pulses)
    expected_rates = np.array(stream.counts.rates_hz[:2]) * 20_000 / stream_model.input.sample_rate_hz
    assert [float(line.split()[1]) for line in lines] == pytest.approx(expected_rates, rel=0.01)


@pytest.mark.slow
def test_arduino_sketch_classifies_triggered_records(tmp_path):
    model = make_gates_model()
    records = ps.random_records(model, 40)
    trigger_levels = np.arange(records.size) % records.shape[1] == model.conditioning.baseline.stop
    codes = records.ravel() - model.input.adc.range.low
    lines = run_arduino_sketch(model, 20_000, codes, trigger_levels.astype(int), tmp_path)
    expected_counts = np.bincount(model.reference(records)["label"], minlength=2)[:2]
    assert expected_counts.any()
    assert [int(line.split()[1]) for line in lines] == expected_counts.tolist()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_arduino_sketch_reports_unreachable_sample_rate(stream_model, tmp_path):
    (line,) = run_arduino_sketch(stream_model, 1e6, [0], [0], tmp_path)
    assert line.startswith("no counts")


@pytest.mark.parametrize("force", [False, True])
def test_existing_build_file_is_not_replaced(force, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("user content")
    for _ in range(2):
        with pytest.warns(UserWarning, match="CMakeLists.txt exists and was not generated"):
            ps.generate(make_gates_model(), "c", tmp_path, force=force)
    assert (tmp_path / "CMakeLists.txt").read_text() == "user content"
    assert (tmp_path / "library.json").exists()
