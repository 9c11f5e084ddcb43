import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.evaluation.fingerprints import compute_fingerprints, measure_training_overlap


def estimate_training_fraction(sketch, records):
    overlap = measure_training_overlap(sketch, records)
    return overlap.match_count / overlap.checked_count


def test_sketch_estimates_fraction_of_training_events():
    records = np.random.default_rng(0).integers(0, 4096, (30_000, 16), dtype=np.int16)
    sketch = compute_fingerprints(records, np.arange(20_000))
    assert len(sketch) < 4200
    assert estimate_training_fraction(sketch, records[20_000:]) == 0
    assert estimate_training_fraction(sketch, np.asfortranarray(records[:500].astype(np.int64))) == 1
    assert estimate_training_fraction(sketch, records[10_000:]) == pytest.approx(0.5, abs=0.06)


def test_sketch_format_is_stable():
    assert compute_fingerprints(np.array([[1, -2, 3]]), np.array([0])) == "/////1yxtzw="


def test_invalid_sketch_is_rejected():
    with pytest.raises(ps.PulsesmithError, match=r"training\.fingerprints is corrupt.*'\?'"):
        measure_training_overlap("?", np.zeros((1, 16), np.int16))
