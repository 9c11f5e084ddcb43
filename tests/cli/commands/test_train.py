"""The command `train`."""

import re
from pathlib import Path

import pulsesmith as ps


def test_command_and_function_train_the_same_model(cli):
    assert cli("simulate clyc -n 200 --seed 3 -o run=1.npz").status == 0
    result = cli("train run=1.npz --recipe paper --seed 4 --epochs 4 -o m.json")
    assert "epoch 4 of 4" in result.err
    assert re.search("(?i)held.out.*integer model", result.out)
    assert "Quantization" in result.out
    model = ps.train(ps.simulate("clyc", 200, seed=3), recipe="paper", seed=4, epochs=4)
    assert Path("m.json").read_text() == model.to_json()
    assert (model.classes, model.input.adc.bits, model.input.sample_rate_hz) == (("gamma", "neutron"), 10, 1e8)
