"""The MLP's paper recipe, and the error messages when the extra `qkeras` is missing."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.requirements import skip_or_fail

PAPER_OPTIONS = {"model": "mlp", "recipe": "paper"}


@pytest.fixture(scope="module")
def tank_recording():
    if not find_spec("qkeras"):
        skip_or_fail("the extra qkeras is not installed")
    return ps.simulate("water-cherenkov", 6000, seed=1)


@pytest.mark.slow
def test_three_stages_produce_model_equal_to_saved_network(tank_recording, tmp_path):
    progress_calls, network = [], tmp_path / "network.h5"
    model = ps.train(
        tank_recording,
        **PAPER_OPTIONS,
        epochs=8,
        save_network=network,
        progress=lambda *report: progress_calls.append(report[:3]),
    )
    stages = ("float", "quantized", "pruned")
    assert progress_calls == [(f"training, {stage}", epoch, 8) for stage in stages for epoch in range(9)]
    held_out = model.training.held_out
    assert (
        max(held_out.errors, held_out.unquantized_errors, *model.training.float_only_errors.values())
        < 0.03 * held_out.events
    )
    assert ps.verify(model, tank_recording, qkeras=network)

    from pulsesmith.training.qkeras.network_file import Network

    saved_network = Network.read(network)
    assert [layer.weights.shape for layer in saved_network.weights] == [(32, 64), (16, 32), (16, 16), (8, 16), (3, 8)]
    assert all(np.mean(layer.weights == 0) > 0.69 for layer in saved_network.weights)
    dense_layers = [layer for layer in saved_network.chain.layers if layer.units]
    assert [layer.kernel_quantizer.options["bits"] for layer in dense_layers] == [16, 9, 9, 9, 18]

    baseline = model.conditioning.baseline
    layout = {"sample_rate": "125MHz", "adc_bits": 14, "signed": True, "baseline": (baseline.start, baseline.stop)}
    assert ps.import_qkeras(network, classes=model.classes, **layout).hash == model.hash
    program = "import sys, qkeras.utils as u; print(u.load_qmodel(sys.argv[1]).output_shape)"
    environment = os.environ | {"TF_USE_LEGACY_KERAS": "1"}
    load_process = subprocess.run(
        [sys.executable, "-c", program, network], env=environment, capture_output=True, text=True
    )
    assert load_process.stdout == "(None, 3)\n"


@pytest.mark.slow
def test_all_options_apply_to_two_class_measured_pulses(tank_recording, data, cli):
    file = data / "clyc" / "clyc200.csv"
    options = "--hidden 12 --weight-bits 5 --sparsity 0.5 --epochs 4 --normalise --folds 2 --save-network n.h5"
    train_result = cli(f"train --model mlp --recipe paper --sample-rate 100MHz --adc-bits 10 {options} -o m.json", file)
    assert train_result.status == 0
    assert "fold 2 of 2, pruned: epoch 4 of 4" in train_result.err
    model = ps.load("m.json")
    assert [len(layer.biases) <= units for layer, units in zip(model.layers, (12, 1), strict=True)] == [True, True]
    assert all(len(np.unique(layer.matrix)) <= 32 for layer in model.layers)
    assert model.training.cross_validation.errors <= 30
    assert cli("verify m.json --qkeras n.h5", file).status == 0, "the saved network must be that of the main fit"


@pytest.mark.slow
def test_seed_is_reproducible_with_64_small_classes(tank_recording, tmp_path):
    runs = {f"class {index}": tank_recording.records[2 * index : 2 * index + 2] for index in range(64)}
    options = PAPER_OPTIONS | {"sample_rate": "125MHz", "hidden": 8, "epochs": 1, "save_network": tmp_path / "n.h5"}
    first_model, other_model, repeated_model = (ps.train(runs, seed=seed, **options) for seed in (2**62, 1, 2**62))
    assert first_model.to_json() == repeated_model.to_json()
    assert first_model.hash != other_model.hash
    assert len(first_model.layers[-1].biases) == 64
    assert ps.verify(repeated_model, qkeras=tmp_path / "n.h5")
    assert not ps.verify(other_model, qkeras=tmp_path / "n.h5")


@pytest.mark.slow
def test_save_path_is_validated_first_and_preserved_on_interruption(tank_recording, tmp_path):
    class Interruption(Exception):
        pass

    def raise_interruption(*_):
        raise Interruption

    (user_file := tmp_path / "own.h5").write_bytes(b"\x89HDF of the user")
    for path, message in (
        (user_file, "--force"),
        (user_file / "n.h5", "cannot write"),
        (tmp_path / "n.keras", "must end in .h5"),
    ):
        with pytest.raises(ps.PulsesmithError, match=message):
            ps.train(tank_recording, **PAPER_OPTIONS, save_network=path, progress=raise_interruption)
    with pytest.raises(Interruption):
        ps.train(tank_recording, **PAPER_OPTIONS, save_network=user_file, force=True, progress=raise_interruption)
    assert list(tmp_path.iterdir()) == [user_file]
    assert user_file.read_bytes() == b"\x89HDF of the user"
    assert ps.verify(
        ps.train(tank_recording, **PAPER_OPTIONS, hidden=4, epochs=1, save_network=user_file, force=True),
        qkeras=user_file,
    )


@pytest.mark.parametrize(
    "command",
    [
        "train run.npz --model mlp --recipe paper --save-network n.h5 -o m.json",
        "import n.h5 -o m.json --classes a,b --sample-rate 1MHz --adc-bits 12",
        "verify m.json --qkeras n.h5",
    ],
)
def test_missing_tensorflow_error_names_extra(cli, command):
    assert cli("simulate water-cherenkov -n 60 -o run.npz").status == 0
    blocked_modules = [
        "tensorflow",
        "tf_keras",
        "qkeras",
        "tensorflow_model_optimization",
        "h5py",
        "pyparsing",
        "torch",
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked_modules})); from pulsesmith.cli import main; main()"
    )
    process = subprocess.run([sys.executable, "-c", program, *command.split()], capture_output=True, text=True)
    assert process.returncode == 1
    assert "pulsesmith[qkeras]" in process.stderr
    assert process.stderr.count("\n") == 1
    assert list(Path().iterdir()) == [Path("run.npz")]
