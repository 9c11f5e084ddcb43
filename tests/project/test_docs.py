"""The manual's commands and programs run exactly as printed.

Each page runs in an empty directory, from top to bottom, and gets a file of `INPUT_WRITERS` when it first names it.
"""

import ast
import bz2
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import typer

import pulsesmith as ps
from pulsesmith.cli.app import app
from pulsesmith.targets import verification
from pulsesmith.targets.mcu.micropython import interpreters
from pulsesmith.targets.target import Cost
from pulsesmith.targets.zynq.vhdl import yosys
from pulsesmith.testing.streams import generate_stress_stream
from tests.support import writers
from tests.support.gamma_spectra import ORGANIC, simulate_charges
from tests.support.instrument import run_linux_process
from tests.support.micropython import SOURCE
from tests.support.models import add_front_end, make_gates_model, make_mlp_model
from tests.support.paths import ROOT
from tests.support.requirements import require_tools, skip_or_fail

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md")), "examples/README.md"]
INSTRUMENT_URL = "socket://127.0.0.1:5025"
UNEXECUTED_LANGUAGES = ("text", "c", "cpp", "cmake", "json", "toml", "ini", "vhdl", "tcl")

# Lines that cannot run here, by how they begin, with the test that runs them or what they would run.
EXTERNAL_COMMANDS = {
    "make demo": "test_install.py::test_an_installed_package_runs",
    "make test": "test_docs.py::test_make_has_the_targets_that_the_manual_names",
    "pip install": "test_install.py::test_an_installed_package_runs",
    "vivado -mode batch": "test_board_vivado.py::test_design_uses_existing_pins_and_connects_every_core_pin",
    "vitis-run --mode hls": "test_hls.py::test_script_exports_the_ip_that_the_block_design_uses",
    "mpremote cp": "test_micropython.py::test_a_pico_has_the_memory_to_compile_the_viper_module",
    "python -m benchmarks.": "test_docs.py::test_the_benchmarks_that_the_manual_names_exist",
    "pulsesmith monitor /dev/": "monitoring/test_monitor.py::test_the_table_equals_that_of_classify",
    "pulsesmith monitor socket:": "monitoring/test_monitor.py::test_the_table_equals_that_of_classify",
    "sh $EXAMPLES/capture_loop/run.sh": "test_capture_loop.py::test_the_loop_learns_to_count_neutrons",
    "sh $EXAMPLES/cherenkov_core/run.sh": "test_examples.py::test_the_cherenkov_core_fits_and_counts_on_a_board",
    "sh $EXAMPLES/firmware_tests/run.sh": "test_examples.py::test_the_firmware_tests_pass_and_detect_changes",
    "sh examples/generated/refresh.sh": "test_examples.py::test_the_generated_examples_are_up_to_date",
}
# Pages whose Python needs a board or MicroPython, with the test that runs it.
EXTERNAL_PYTHON_PAGES = {
    "docs/boards.md": "test_docs.py::test_the_drivers_program_runs_on_a_simulated_board",
    "docs/monitor.md": "monitoring/test_monitor.py::test_the_manuals_program_runs",
    "docs/micropython.md": "test_docs.py::test_the_micropython_programs_run",
}
# The extra or the programs that a line with such words needs.
EXTRAS = {"--recipe paper --save-network": "qkeras", "--target hls": "hls4ml", "--scheduler": "distributed"}
TOOLS = {"--target cortex-m": ["arm-none-eabi-gcc", "qemu-system-arm"], "--target vhdl": ["ghdl"]}


class Step(NamedTuple):
    language: str
    text: str


def parse_steps(text):
    """Return each shell command and Python program. Fail on a command outside an sh block, which would not run."""
    fence = re.compile(r"^([ \t>]*)(?:```|~~~)(\w*).*\n((?s:.*?))^\1(?:```|~~~)", re.MULTILINE)
    steps, prose = [], fence.sub("", text)
    for indent, language, block in fence.findall(text):
        block = re.sub(f"(?m)^{re.escape(indent)}", "", block)
        if language == "python":
            steps.append(Step(language, block))
        elif language == "sh":
            commands = re.split(r"\n|&&", re.sub(r"(?m)(^|\s)#.*", "", block.replace("\\\n", "")))
            steps += [Step(language, command.strip()) for command in commands if command.strip()]
        else:
            assert language in UNEXECUTED_LANGUAGES, (
                f"a block is marked {language!r}: use sh, python or one of {UNEXECUTED_LANGUAGES}"
            )
            prose += block
    unfenced_commands = re.findall(rf"(?m)^[\s>$]*pulsesmith (?:{'|'.join(list_command_options())})\b.*", prose)
    assert not unfenced_commands, f"these belong in a block of sh: {unfenced_commands}"
    return steps


@cache
def list_command_options():
    return {
        name: {word for parameter in command.params for word in (*parameter.opts, *parameter.secondary_opts)}
        for name, command in typer.main.get_command(app).commands.items()
    }


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def list_programs(page):
    return [step.text for step in parse_steps(read_page(page)) if step.language == "python"]


# ---- The files that the manual names ----


@cache
def simulate_pulses(detector="ej309", event_count=400):
    return ps.simulate(detector, event_count, seed=1)


def select_class(name, *simulation_arguments):
    run = simulate_pulses(*simulation_arguments)
    return run.records[run.labels == name]


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_labelled_table(path, run):
    header = ",".join(["label", *(f"s{index}" for index in range(run.records.shape[1]))])
    np.savetxt(path, np.column_stack([run.labels, run.records]), "%s", ",", header=header, comments="")


def write_clyc_table(path):
    """As on Zenodo: 3,001 samples, and then two more columns."""
    records = select_class(path.stem, "clyc", 40)
    samples = np.pad(records, ((0, 0), (0, 3001)), "edge")[:, :3001]
    table = np.column_stack([samples, np.tile([1234.5, 0.9], (len(records), 1))])
    header = ",".join([*map(str, range(3001)), "Energy", "FCI"])
    np.savetxt(path, table, "%g", ",", header=header, comments="")


def write_shapes(path):
    time = np.arange(-20, 108)
    columns = [np.exp(-time.clip(0) / decay) - np.exp(-time.clip(0) / 2) for decay in (10, 14)]
    np.savetxt(path, np.column_stack([4 * time, *columns]), "%g", ",", header="time_ns,fast,slow", comments="")


def make_compass_writer(name):
    def write_input(directory):
        write_file(directory / "DataR_CH2@DT5720_run.BIN", writers.encode_compass(select_class(name), channel=2))
        write_file(directory.parent / "settings.xml", SETTINGS)

    return write_input


def write_na22_table(path):
    rows = (f"{index},gamma,-1,{charge},\n" for index, charge in enumerate(simulate_charges("na22", 8000, **ORGANIC)))
    path.write_text("event,label,score,charge,reason\n" + "".join(rows))


def write_station(directory):
    for day, records in enumerate(np.split(simulate_pulses().records, 4)):
        write_file(directory / f"day{day}.dat.bz2", bz2.compress(writers.encode_wavedump_1(records)))


@cache
def train_model():
    runs = {name: select_class(name) for name in ("gamma", "neutron")}
    return ps.train(runs, sample_rate="250MHz", adc_bits=12)


SETTINGS = b"""<configuration><board>
<id>0</id><modelName>DT5720</modelName><adcBitCount>12</adcBitCount><sampleTime>4000</sampleTime>
</board></configuration>"""
INPUT_WRITERS = {
    "gammas.npy": lambda path: np.save(path, select_class("gamma")),
    "neutrons.npy": lambda path: np.save(path, select_class("neutron")),
    "ambe.npy": lambda path: np.save(path, simulate_pulses().records),
    "run.npy": lambda path: np.save(path, simulate_pulses().records[:40]),
    "run.BIN": lambda path: write_file(path, writers.encode_compass(simulate_pulses().records)),
    "run.csv": lambda path: write_labelled_table(path, simulate_pulses("clyc", 40)),
    "labelled.csv": lambda path: write_labelled_table(path, simulate_pulses()),
    "gamma.csv": write_clyc_table,
    "neutron.csv": write_clyc_table,
    "na22.csv": write_na22_table,
    "shapes.csv": write_shapes,
    "cs137/RAW": make_compass_writer("gamma"),
    "ambe/RAW": make_compass_writer("neutron"),
    "station": write_station,
    "tank.npz": lambda path: simulate_pulses("water-cherenkov", 600).save(path),
    "model.json": lambda path: train_model().save(path),
    "words.bin": lambda path: generate_stress_stream(ps.load("model.json"), 20).tofile(path),
    "mine.h5": lambda path: shutil.copy("network.h5", path),
}


def create_inputs(text):
    inputs = re.sub(r"""(-o |--save-network |\.save\(|output=)\S+""", "", text)
    for name, write_input in INPUT_WRITERS.items():
        if re.search(rf"(?<![\w.-]){re.escape(name)}\b", inputs) and not Path(name).exists():
            write_input(Path(name))


# ---- Running a page ----


@pytest.fixture(scope="module")
def training_cache():
    return {}


@pytest.fixture
def reduced_workload(monkeypatch, training_cache):
    """Reduce the work of each command. Other tests run the same features at full size."""
    from pulsesmith.training.networks import epochs
    from pulsesmith.training.trainer import Trainer

    def run_cached(trainer, run=Trainer.run):
        key = repr(trainer.settings), trainer.data.input, trainer.data.classes, trainer.data.records.tobytes()
        if key not in training_cache:
            training_cache[key] = run(trainer)
        return training_cache[key]

    monkeypatch.setattr(Trainer, "run", run_cached)
    # A small set is not repeated up to the size of the paper's.
    monkeypatch.setattr(epochs, "EPOCH_EVENTS", 0)
    # `verify` generates fewer records, and skips synthesis.
    monkeypatch.setattr(verification, "worst_cases", lambda model: ps.worst_cases(model)[::40])
    monkeypatch.setattr(verification, "random_records", lambda model, _, seed: ps.random_records(model, 20, seed))
    monkeypatch.setattr(yosys, "count_resources", lambda *_: Cost())


@pytest.fixture
def micropython(monkeypatch, tmp_path):
    """The installed interpreter, which needs no build."""
    monkeypatch.delenv("MPY_DIR", raising=False)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{SOURCE.path.parent / 'installed' / 'bin'}")
    require_tools("micropython")
    return interpreters.find_installed_interpreter(tmp_path)


def substitute_placeholders(line, stack):
    """Replace /data with the working directory, and HOST with a local scheduler."""
    if "tcp://HOST:8786" in line:
        from distributed import LocalCluster

        loopback_options = {
            "host": "127.0.0.1",
            "protocol": "tcp://",
            "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        }
        cluster = LocalCluster(
            n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None, **loopback_options
        )
        line = line.replace("tcp://HOST:8786", stack.enter_context(cluster).scheduler_address)
    assert not re.search(r"://(?!127\.0\.0\.1:)", line), "only tcp://HOST:8786 is replaced by a local address"
    line = line.replace(" /data/", " ./")
    assert not re.search(r"[\s='\"](/|~|\.\./)", line), "only /data is replaced by a local directory"
    return line


def run_command(line, cli, request):
    for words, module in EXTRAS.items():
        if words in line and not find_spec(module):
            skip_or_fail(f"{module} is not installed")
    require_tools(*(tool for words, tools in TOOLS.items() if words in line for tool in tools))
    if "--target micropython" in line:
        request.getfixturevalue("micropython")
    with ExitStack() as stack:
        line = substitute_placeholders(line, stack)
        result = cli(line)
    assert result.status == 0, f"pulsesmith {line}\n{result.out}{result.err}"
    words = shlex.split(line)
    assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


def start_instrument(command, request):
    """Run the instrument `command` on a free port until the test ends, and return its URL."""
    stack = ExitStack()
    request.addfinalizer(stack.close)
    url, _ = stack.enter_context(run_linux_process(*command, "--port", 0))
    return url


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_page_commands_run(page, cli, reduced_workload, request):
    namespace, initial_directory, instrument_url = {}, Path.cwd(), None
    for language, text in parse_steps(read_page(page)):
        text = text.replace(INSTRUMENT_URL, instrument_url or INSTRUMENT_URL)
        if language == "python" and page not in EXTERNAL_PYTHON_PAGES:
            create_inputs(text)
            exec(compile(text, f"a program of {page}", "exec"), namespace)
        elif language == "sh" and text.startswith("pulsesmith ") and not text.startswith(tuple(EXTERNAL_COMMANDS)):
            assert INSTRUMENT_URL not in text, f"the page starts no instrument before {text!r}"
            create_inputs(text)
            run_command(text.removeprefix("pulsesmith "), cli, request)
        elif language == "sh" and text.startswith("make -C "):
            subprocess.run(shlex.split(text), check=True)
        elif language == "sh" and text.endswith(" &"):
            create_inputs(text)
            instrument_url = start_instrument(shlex.split(text.removesuffix("&")), request)
        elif language == "sh" and text.startswith("cd "):
            os.chdir(text.removeprefix("cd "))
        elif language == "sh":
            assert text.startswith(tuple(EXTERNAL_COMMANDS)), f"no test runs {text!r}: name one in EXTERNAL_COMMANDS"
            for file in re.findall(r"(?:-source|-f|cp) (\S+)", text):
                assert Path(file).is_file(), f"{text!r} names a file that the page has not made"
            os.chdir(initial_directory)


@pytest.mark.slow
def test_the_drivers_program_runs_on_a_simulated_board(board_fixture, monkeypatch):
    monkeypatch.syspath_prepend(board_fixture(model := make_mlp_model()).directory)
    namespace = {"records": ps.random_records(model, 20)}
    try:
        exec("\n".join(list_programs("docs/boards.md")), namespace)
    finally:
        sys.modules.pop("psd_driver", None)
    assert namespace["results"].tolist() == model.reference(namespace["records"]).tolist()


@pytest.mark.slow
def test_the_micropython_programs_run(micropython, tmp_path):
    module = ps.generate(add_front_end(make_gates_model()), "micropython", tmp_path) / "psd.py"
    script = "\n".join(
        [*list_programs("docs/micropython.md"), "handle_block(None)", "print(stream.counts()['samples'])"]
    )
    assert micropython.run(script, {"psd.py": module.read_bytes()}).endswith("neutrons a second\n1024\n")


# ---- Consistency of the manual ----


@pytest.mark.parametrize("test", sorted({*EXTERNAL_COMMANDS.values(), *EXTERNAL_PYTHON_PAGES.values()}))
def test_the_tables_name_tests_that_exist(test):
    file, name = test.split("::")
    [path] = ROOT.glob(f"tests/**/{file}")
    functions = [node.name for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.FunctionDef)]
    assert name in functions


def test_parse_steps_handles_continuations_and_indented_blocks():
    text = "```sh\ncd a && pulsesmith demo \\\n-o b  # why\n```\n- a list\n\n  ```python\n  if a:\n      b()\n  ```\n"
    assert parse_steps(text) == [("sh", "cd a"), ("sh", "pulsesmith demo -o b"), ("python", "if a:\n    b()\n")]
    for escaped_block in ("```\nls\n```", "```py\nb()\n```", "```text\n$ pulsesmith demo\n```", "    pulsesmith demo"):
        with pytest.raises(AssertionError):
            parse_steps(escaped_block)


def test_inline_commands_have_valid_names_and_options():
    command_options = list_command_options() | {"--help": set(), "--version": set()}
    inline_commands = [line.split() for page in PAGES for line in re.findall(r"`pulsesmith ([^`]+)`", read_page(page))]
    assert inline_commands
    for command, *words in inline_commands:
        assert {word for word in words if word.startswith("-")} <= command_options[command] | {"--help"}, (
            command,
            words,
        )


def test_make_has_the_targets_that_the_manual_names():
    documented_names = {
        target for page in PAGES for target in re.findall(r"(?m)(?:^|`)make ([a-z]+)(?:`|$| +#)", read_page(page))
    }
    assert {"demo", "test"} <= documented_names <= set(re.findall(r"(?m)^(\w+):", read_page("Makefile")))


def test_the_benchmarks_that_the_manual_names_exist():
    documented_names = {name for page in PAGES for name in re.findall(r"-m (benchmarks\.\w+)", read_page(page))}
    assert documented_names
    assert [name for name in documented_names if not find_spec(name) and name != "benchmarks.NAME"] == []


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_resolve_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", read_page(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
