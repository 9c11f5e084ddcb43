"""Outputs never replace inputs."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import pulsesmith as ps
from tests.support.processes import snapshot_directory


@pytest.fixture(scope="module")
def pulses():
    return ps.simulate("ej309", 400, seed=1)


@pytest.fixture(scope="module")
def model(pulses):
    return ps.train(pulses, model="gates", epochs=1)


@pytest.fixture
def input_files(cli, pulses, model):
    pulses.save("pulses.npz")
    model.save("model.json")
    Path("runs").mkdir()
    ps.simulate("ej309", 60, samples=100_000, seed=2).save("runs/stream.npz")
    Path("link.npz").symlink_to("runs/stream.npz")
    Path("pulses.png").hardlink_to("pulses.npz")


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    "command",
    [
        "trigger runs/stream.npz -o runs/stream.npz",
        "trigger runs -o runs/stream.npz",
        "trigger 'runs/*.npz' -o link.npz",
        "trigger link.npz --model model.json -o model.json",
        "simulate pulses.npz -n 100 -o pulses.npz",
        "simulate gamma=pulses.npz -n 100 -o ./pulses.npz",
        "train pulses.npz -o pulses.npz",
        "label pulses.npz -o pulses.npz",
        "label pulses.png -o new.npz --plot pulses.png",
        "inspect pulses.png -o pulses.png",
        "compare pulses.npz -o pulses.npz",
        "evaluate model.json pulses.npz -o model.json",
        "evaluate model.json pulses.npz -o pulses.npz",
        "classify model.json pulses.npz -o model.json",
        "classify model.json pulses.npz -o pulses.npz",
        "import model.json -o model.json --classes a,b --sample-rate 1MHz --adc-bits 12",
    ],
)
def test_no_command_replaces_an_input_even_with_force(cli, command):
    snapshot = snapshot_directory()
    result = cli(f"{command} --force")
    assert result.status == 1
    assert "is also an input" in result.err
    assert snapshot_directory() == snapshot


@pytest.mark.usefixtures("input_files")
def test_no_function_replaces_the_file_of_a_recording_or_a_model(pulses):
    snapshot = snapshot_directory()
    for call in (
        lambda: ps.trigger(ps.read("link.npz"), output="runs/stream.npz", force=True),
        lambda: ps.classify("model.json", pulses, output="model.json", force=True),
        lambda: ps.evaluate("model.json", pulses, output="model.json", force=True),
    ):
        with pytest.raises(ps.PulsesmithError, match="is also an input"):
            call()
    assert snapshot_directory() == snapshot


@pytest.mark.usefixtures("input_files")
def test_trigger_replaces_only_its_previous_output(cli):
    replace(ps.read("link.npz"), simulated=False).save("measured.npz")
    assert cli("trigger measured.npz -o records.npz").status == 0
    assert cli("trigger measured.npz --record-length 96 -o records.npz").status == 0
    assert ps.read("records.npz").records.shape[1] == 96
    assert re.search(r"pulses\.npz exists and is not .*`trigger`", cli("trigger measured.npz -o pulses.npz").err)
    assert re.search(r"records\.npz exists and is not .*simulate", cli("simulate ej309 -n 10 -o records.npz").err)
