"""The public function `to_table`."""

from typing import Any

import numpy as np

from pulsesmith.inference.event_table_reader import validate_results
from pulsesmith.io.atomic_write import PathLike
from pulsesmith.model import REASONS, Model, Results, load


def to_table(model: Model | PathLike, results: Results) -> Any:
    """Convert results to a `pyarrow.Table`, whose `to_pandas()` gives a DataFrame.

    Args:
        model: The model that gave the results, or the path of its file.
        results: The structured array from `classify`, `model.reference`, a stream or compiled firmware.

    Returns:
        A table with the fields of `results`. `label` and `reason` are categorical names. A calibrated model adds
        `energy_kevee`.

    Raises:
        PulsesmithError: `results` is not such an array, or has a label that `model` does not have.
    """
    import pyarrow as pa

    model = model if isinstance(model, Model) else load(model)
    results = validate_results(model, results)
    columns = {name: np.ascontiguousarray(results[name]) for name in results.dtype.names or ()}
    for name, categories in (("label", model.label_names), ("reason", REASONS)):
        columns[name] = pa.DictionaryArray.from_arrays(columns[name].astype(np.int8), list(categories))
    if model.calibration:
        columns["energy_kevee"] = model.calibration.kevee(results["charge"])
    return pa.table(columns)
