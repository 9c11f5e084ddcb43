import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.evaluation.hash_split import compute_split_keys, split_by_keys


@pytest.mark.parametrize("values", [[1, 2], [1, 1], [1] * 20 + [2], [1] + [2] * 20, [5] * 30])
@pytest.mark.parametrize("ratios", [(8, 0, 2), (7, 1, 2)])
def test_first_and_last_partitions_contain_every_class(values, ratios):
    keys = compute_split_keys(np.tile(np.array(values)[:, None], (2, 4)), seed=0)
    labels = np.repeat([0, 1], len(values))
    partitions = split_by_keys(keys, labels, ratios).partitions
    assert set(labels[partitions[0]]) == set(labels[partitions[-1]]) == {0, 1}
    assert sorted(np.concatenate(partitions)) == list(range(len(labels)))


def test_keys_of_different_seeds_are_uncorrelated():
    records = ps.simulate("ej309", 500, seed=1).records
    first_keys, second_keys = (compute_split_keys(records, seed) for seed in (0, 1))
    assert abs(np.corrcoef(first_keys, second_keys)[0, 1]) < 0.15
