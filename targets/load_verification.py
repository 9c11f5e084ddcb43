"""Verification of loadable C: its harness loads other parameter blocks, and must then equal their reference."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from pulsesmith.codegen.c.loadable import TEST_CHARGE
from pulsesmith.model import Model
from pulsesmith.model.loadable.block import LOAD_STATUSES, encode_block, read_parameters
from pulsesmith.targets.target import Comparison, Runner
from pulsesmith.testing.parameters import generate_variant, iter_invalid_blocks
from pulsesmith.testing.vectors import random_records, worst_cases

_VARIANT_COUNT = 4
_MAX_SAMPLE_COUNT, _RANDOM_RECORD_COUNT = 2**17, 100
_RESPONSE = np.dtype(
    [*((name, "<i8") for name in ("status", "score_unit", "has_calibration", "kevee")), ("hash", "S16")]
)


@runtime_checkable
class LoadingRunner(Runner, Protocol):
    """Built C whose harness first loads the blocks of the file "blocks", and reports each in the file "loads"."""

    def expect_model(self, model: Model) -> None:
        """Take the expected streams and batches of later runs from `model`."""


def iter_load_comparisons(
    model: Model, runner: LoadingRunner, build_directory: Path, seed: int
) -> Iterator[Comparison]:
    """Yield comparisons for random and extreme parameters, each followed by blocks that must change nothing.

    Args:
        model: The built-in model.
        runner: The built firmware.
        build_directory: Where `runner` runs.
        seed: Selects the parameters and the records.

    Raises:
        PulsesmithError: The firmware crashes or hangs.
    """
    invalid_blocks, previous_model = list(iter_invalid_blocks(model)), model
    for index in range(_VARIANT_COUNT):
        variant = generate_variant(model, _VARIANT_COUNT * seed + index + 1, is_extreme=index >= _VARIANT_COUNT // 2)
        # Odd runs load a third block, which overwrites a bank that has been in use.
        valid_models = [*[model, previous_model] * (index % 2), variant] if index else [previous_model, variant]
        blocks = [*map(encode_block, valid_models), *(block.content for block in invalid_blocks)]
        script = b"".join(len(block).to_bytes(4, "little") + block for block in blocks)
        (build_directory / "blocks").write_bytes(script)
        records = np.concatenate([random_records(variant, _RANDOM_RECORD_COUNT, seed), worst_cases(variant)])
        records = np.ascontiguousarray(records[:: records.size // _MAX_SAMPLE_COUNT + 1])
        runner.expect_model(previous_model := variant)
        run_result, state = runner(records), _describe_state(variant)
        expected_responses = [(0, *_describe_state(valid_model)) for valid_model in valid_models]
        expected_responses += [(LOAD_STATUSES.index(block.error), *state) for block in invalid_blocks]
        responses = np.fromfile(build_directory / "loads", dtype=_RESPONSE)
        yield Comparison("responses to parameter blocks", responses, np.array(expected_responses, dtype=_RESPONSE))
        yield Comparison("results with loaded parameters", run_result.results, variant.reference(records))
        for comparison in run_result.extra_comparisons:
            yield comparison._replace(description=f"{comparison.description} with loaded parameters")
    (build_directory / "blocks").unlink()
    runner.expect_model(model)


def _describe_state(model: Model) -> tuple[int, int, int, str]:
    values = read_parameters(model)
    gain, offset, shift = (int(values[f"calibration_{name}"]) for name in ("gain", "offset", "shift"))
    return model.decision.unit, model.calibration is not None, (TEST_CHARGE * gain + offset) >> shift, model.hash
