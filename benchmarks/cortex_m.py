"""Instructions, flash and RAM of the generated C, CMSIS-DSP and emlearn on each microcontroller core, in QEMU."""

import argparse
import hashlib
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pulsesmith as ps
from pulsesmith.model import Records
from pulsesmith.targets import Cost
from pulsesmith.targets.mcu.qemu import Board, QemuRunner
from pulsesmith.targets.output_directory import OutputDirectory
from tests.support.compilers import BOARDS_BY_CORE
from tests.support.paths import ROOT, SUPPORT
from tests.support.workloads import SPECTRAL, make_two_classes, read_ej309, train_reference_model

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
BUILD_DIRECTORY = ROOT / "build"
CMSIS_RELEASE = "cmsisdsp-1.10.3"
CMSIS_SHA256 = "307d32298faa7c58db912851027fce35f886fec7eb1a27c4b309ce1a97f47519"


def list_fft_sources(number_format: str) -> list[str]:
    """Return CMSIS-DSP's sources of the real FFT in `number_format`, "q15" or "q31"."""
    names = [*(f"{name}_{number_format}" for name in ("rfft", "cfft", "cfft_radix4")), "bitreversal2", "bitreversal"]
    return [
        *(f"TransformFunctions/arm_{name}.c" for name in names),
        f"BasicMathFunctions/arm_shift_{number_format}.c",
        "CommonTables/arm_common_tables.c",
        "CommonTables/arm_const_structs.c",
    ]


class CmsisVariant(NamedTuple):
    """An implementation of the reference workload in benchmarks/cmsis, and the library sources that it needs."""

    title: str
    file_name: str
    sources: list[str]


FUSED_Q15 = CmsisVariant("q15, fused", "fused.c", list_fft_sources("q15"))
FUSED_Q31 = CmsisVariant("q31, fused", "fused_q31.c", list_fft_sources("q31"))
HELIUM_Q15 = CmsisVariant(
    "q15, library calls",
    "helium.c",
    [
        *list_fft_sources("q15"),
        *(f"BasicMathFunctions/arm_{name}_q15.c" for name in ("offset", "abs", "dot_prod")),
        "StatisticsFunctions/arm_mean_q15.c",
        "CommonTables/arm_mve_tables.c",
    ],
)
# The candidates for the fastest variant. On the other cores it is FUSED_Q15, by a factor of at least 2.
CMSIS_VARIANTS_BY_CORE = {
    "cortex-m3": [FUSED_Q15, FUSED_Q31],
    "rv32imc": [FUSED_Q15, FUSED_Q31],
    "cortex-m55": [HELIUM_Q15],
}


def fetch_cmsis() -> Path:
    """Return the directory of CMSIS-DSP's C sources, from the source distribution of its Python wrapper."""
    archive = BUILD_DIRECTORY / f"{CMSIS_RELEASE}.tar.gz"
    if not archive.exists():
        options = [
            "--quiet",
            "--no-deps",
            "--no-binary",
            ":all:",
            "--no-build-isolation",
            "--dest",
            str(BUILD_DIRECTORY),
        ]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, CMSIS_RELEASE.replace("-", "==")], check=True
        )
    if hashlib.sha256(archive.read_bytes()).hexdigest() != CMSIS_SHA256:
        sys.exit(f"{archive} does not have the SHA-256 digest {CMSIS_SHA256}: delete it")
    if not (BUILD_DIRECTORY / CMSIS_RELEASE).exists():
        with tarfile.open(archive) as files:
            files.extractall(BUILD_DIRECTORY, filter="data")
    return BUILD_DIRECTORY / CMSIS_RELEASE


def write_cmsis_directory(
    model: ps.Model, core: str, variant: CmsisVariant, build_directory: Path
) -> tuple[Path, list[str]]:
    """Generate `model` for `core` with `variant` as its classifier; return the directory and the compiler arguments."""
    cmsis_directory = fetch_cmsis()
    directory = ps.generate(model, core, build_directory / "cmsis")
    shutil.copy(BENCHMARK_DIRECTORY / "cmsis" / variant.file_name, directory / "psd.c")
    layer = model.layers[0]
    duplicated_weights = ", ".join(f"{(weight & 0xFFFF) * 0x10001}u" for weight in layer.weights[0])
    (directory / "weights.h").write_text(
        f"#define BIAS {layer.biases[0]}\nstatic const uint32_t weights[] = {{{duplicated_weights}}};\n"
    )
    includes = [
        f"-I{path}"
        for path in (BENCHMARK_DIRECTORY / "cmsis", cmsis_directory / "Include", cmsis_directory / "PrivateInclude")
    ]
    flags = [*includes, "-DARM_MATH_LOOPUNROLL", "-ffunction-sections", "-fdata-sections"]
    sources = [str(cmsis_directory / "Source" / source) for source in variant.sources]
    return directory, [*flags, *sources]


def measure_cmsis(model: ps.Model, board: Board, variant: CmsisVariant, build_directory: Path) -> tuple[Cost, str]:
    """Return the cost of `model` with a `variant` of CMSIS-DSP on `board`, and a note on its accuracy."""
    directory, arguments = write_cmsis_directory(model, board.core, variant, build_directory)
    records = np.concatenate(list(make_two_classes(1000, seed=1).values()))
    run_result = QemuRunner(board, OutputDirectory.open(directory), build_directory, arguments)(records)
    expected = model.reference(records)
    is_high_amplitude = expected["charge"] > 10_000
    agreement = np.mean(run_result.results["label"][is_high_amplitude] == expected["label"][is_high_amplitude])
    if agreement < 0.9:
        sys.exit(f"the cost is invalid: CMSIS-DSP agrees on {agreement:.1%} on {board.core}")
    return run_result.cost, f"same label for {agreement:.1%} of high-amplitude pulses"


def load_or_train(name: str, train: Callable[[], ps.Model]) -> ps.Model:
    """Return the model `name` from build/, or call `train` if the training code has changed."""
    source_directories = ("training", "pulsesmith")
    sources = [path for directory in source_directories for path in sorted((ROOT / directory).rglob("*.py"))]
    code = b"".join(path.read_bytes() for path in [*sources, SUPPORT / "workloads.py", Path(__file__)])
    path = BUILD_DIRECTORY / "models" / f"{name}-{hashlib.sha256(code).hexdigest()[:16]}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        train().save(path)
    return ps.load(path)


def load_models(names: Sequence[str] = ()) -> dict[str, tuple[ps.Model, Records]]:
    """Return the spectral reference models, two EJ-309 models and two tank models, or only `names`, with records."""
    gammas, mixed_run = read_ej309().values()
    runs, tank = {"gamma": gammas, "neutron": mixed_run}, ps.simulate("water-cherenkov", 3000)
    pulses = np.concatenate(list(make_two_classes(1000, seed=1).values()))
    trainers: dict[str, tuple[Callable[[], ps.Model], Records]] = {
        **{kind: (partial(train_reference_model, kind), pulses) for kind in SPECTRAL},
        "ej309-default": (lambda: ps.train(runs, mixed="neutron"), mixed_run.records),
        "ej309-gates": (lambda: ps.train(runs, mixed="neutron", model="gates", gates=24, hidden=16), mixed_run.records),
        **{f"tank-{kind}": (partial(ps.train, tank, model=kind), tank.records) for kind in ("mlp", "fir")},
    }
    return {
        name: (load_or_train(name, train), records)
        for name, (train, records) in trainers.items()
        if not names or name in names
    }


def print_row(core: str, title: str, cost: Cost, note: str) -> None:
    """Print the table row `title` with the `cost` on `core`, and a `note`."""
    sizes = f"{cost.instructions:,} | {cost.flash_bytes:,} | {cost.ram_bytes:,}"
    print(f"| {core} | {title} | {sizes} | {cost.idle_instructions or ''} | {note} |", flush=True)


def measure_core(board: Board, trained_models: dict[str, tuple[ps.Model, Records]]) -> str:
    """Print the rows of CMSIS-DSP and `trained_models` on `board`; return the emulator's description."""
    cmsis_counts = []
    for variant in CMSIS_VARIANTS_BY_CORE.get(board.core, [FUSED_Q15]):
        with tempfile.TemporaryDirectory() as build_directory:
            cost, note = measure_cmsis(trained_models[SPECTRAL[0]][0], board, variant, Path(build_directory))
        print_row(board.core, f"CMSIS-DSP, {variant.title}", cost, note)
        cmsis_counts.append(cost.instructions or 0)
    for title, (model, records) in trained_models.items():
        with tempfile.TemporaryDirectory() as directory:
            verification = ps.verify(ps.generate(model, board.core, directory), records)
        if not (verification and verification.cost.instructions):
            sys.exit(f"the cost is invalid, because verification failed: {verification}")
        ratio = f"{verification.cost.instructions / min(cmsis_counts):.3f} of CMSIS-DSP"
        shape = f"{model.input.record_length} samples, {model.shape}"
        print_row(board.core, title, verification.cost, ratio if title == SPECTRAL[0] else shape)
        if board.core == "cortex-m4" and model.features.kind == "gates":
            # Other benchmarks import this module without needing emlearn.
            from benchmarks.emlearn_peer import measure_emlearn

            with tempfile.TemporaryDirectory() as directory:
                peer_result = measure_emlearn(model, board, records, Path(directory))
            print_row(board.core, f"{title}, layers in emlearn", *peer_result)
    return verification.ran_on


def main() -> None:
    """Print the cost table of the selected cores."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", nargs="+", choices=BOARDS_BY_CORE, default=list(BOARDS_BY_CORE))
    cores, trained_models = parser.parse_args().cores, load_models()
    print(f"Reference model: {trained_models[SPECTRAL[0]][0].conditioning}\n")
    print(f"| Core | Code | Instructions | Flash | RAM | Front end, for each idle sample | Note |\n{'|---' * 7}|")
    print("\nRan on:", *[measure_core(BOARDS_BY_CORE[core], trained_models) for core in cores], sep="\n")


if __name__ == "__main__":
    main()
