import shutil
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from tests.support.workloads import make_two_classes


@pytest.fixture(scope="package")
def template_directory(tmp_path_factory, reference_model):
    """A model and its generated C, valid pulses, and one file for each kind of invalid input."""
    directory = tmp_path_factory.mktemp("inputs")
    fast_records, slow_records = make_two_classes(40).values()
    np.save(directory / "fast.npy", fast_records)
    np.save(directory / "slow.npy", slow_records)
    np.save(directory / "short.npy", fast_records[:, :200])
    ps.Recording(fast_records, sample_rate_hz=1e8).save(directory / "low_rate.npz")

    rows = [["label", *(f"s{i}" for i in range(256))], *(["x", *map(str, record)] for record in fast_records)]
    last_cells_by_name = {"single": rows[3][-2:], "ragged": [], "nan": ["NaN", "1"], "overflow": ["5000", "1"]}
    for name, last_cells in last_cells_by_name.items():
        modified_rows = [*rows[:3], rows[3][:-2] + last_cells, *rows[4:]]
        (directory / f"{name}.csv").write_text("".join(",".join(row) + "\n" for row in modified_rows))
    (directory / "zero_bytes.csv").touch()

    reference_model.save(directory / "m.json")
    model = ps.load(directory / "m.json")
    ps.generate(model, "c", directory / "out")
    (directory / "prefix.json").write_text(model.to_json()[:700])
    (directory / "future.json").write_text(model.to_json().replace('"version": 1', '"version": 99'))
    (directory / "notes.txt").write_text("my pulsesmith-models")
    (directory / "annotated.csv").write_text("event,label,score,charge,reason,my notes\n")
    return directory


@pytest.fixture
def input_files(cli, template_directory):
    """A copy of `template_directory` in the working directory."""
    shutil.copytree(template_directory, Path.cwd(), dirs_exist_ok=True)
