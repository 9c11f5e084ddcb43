"""The declaration of the training options, and the two interfaces that are derived from it."""

import inspect

import pytest

import pulsesmith as ps
from pulsesmith.model.stages.dense import MAX_UNITS
from pulsesmith.model.stages.fir import MAX_DEAD_TIME, TAP_COUNT_RANGE
from pulsesmith.model.stages.gates import MAX_GATES
from pulsesmith.option_checks import MAX_SEED
from pulsesmith.training.option_spec import list_options
from pulsesmith.training.options import TrainingOptions

OPTIONS = {option.name: option for option in list_options(TrainingOptions)}


def test_function_and_command_list_every_option(cli):
    parameters, command_help = inspect.signature(ps.train).parameters, cli("train --help").out
    assert list(parameters) == ["data", *OPTIONS]
    for name, option in OPTIONS.items():
        assert parameters[name].default == option.default
        assert f"\n    {name}: " in ps.train.__doc__
        assert (f"  {option.flag} " in command_help) == (name != "progress")


def test_unknown_keyword_error_suggests_option():
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'epoch'\. Did you mean 'epochs'"):
        ps.train({}, epoch=3)


@pytest.mark.parametrize(
    ("name", "expected_maximum"),
    [
        ("seed", MAX_SEED),
        ("gates", MAX_GATES),
        ("points", MAX_UNITS),
        ("hidden", MAX_UNITS),
        ("taps", TAP_COUNT_RANGE.high),
        ("dead_time", MAX_DEAD_TIME),
    ],
)
def test_declared_limit_equals_model_limit(name, expected_maximum):
    assert OPTIONS[name].spec.limits[1] == expected_maximum


def test_shorthand_values_are_normalised():
    options = TrainingOptions(model=" FDPM-Nonlinear", hidden=8, also="Sigmoid")
    assert (options.model, options.hidden_widths, options.also) == ("fdpm-nonlinear", (8,), ("sigmoid",))
