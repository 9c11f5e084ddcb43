"""The cache of libraries that are built just in time."""

import numpy as np

import pulsesmith as ps
from pulsesmith.inference import backend
from pulsesmith.targets.host import build_cache
from tests.support.models import (
    make_gates_model,
)
from tests.support.requirements import require_tools


def test_library_is_cached_and_rebuilt_if_entry_is_corrupt_or_unwritable(tmp_path, monkeypatch):
    require_tools("cc")
    builds, build_library = [], build_cache.build_library
    monkeypatch.setattr(build_cache, "build_library", lambda *arguments: builds.append(1) or build_library(*arguments))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, half_threshold_bytes = make_gates_model(hidden=(), seed=41), backend.COMPILE_FROM_BYTES // 2
    records = ps.random_records(model, 100)

    def simulate_new_process():
        backend._get_build_state.cache_clear()
        assert backend.select_classifier(model, half_threshold_bytes) == model.reference
        classifier = backend.select_classifier(model, half_threshold_bytes)
        assert isinstance(classifier, ps.Firmware)
        assert backend.select_classifier(model, 1) is classifier
        assert np.array_equal(classifier(records), model.reference(records))
        return len(builds)

    assert [simulate_new_process(), simulate_new_process()] == [1, 1]
    (entry,) = (tmp_path / "pulsesmith").iterdir()
    entry.write_bytes(entry.read_bytes()[:5000])
    assert simulate_new_process() == 2
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))  # A file, in which no directory can be created.
    assert simulate_new_process() == 3
