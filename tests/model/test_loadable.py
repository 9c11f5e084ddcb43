"""The parameter block, the structure hash, and the bounds that all models of one structure share."""

import struct
import zlib

import numpy as np
import pytest

from pulsesmith import Model, PulsesmithError
from pulsesmith.model.loadable.block import encode_block, read_parameters
from pulsesmith.model.loadable.bounds import compute_layer_bounds, compute_sum_ranges, select_word_widths
from pulsesmith.model.loadable.layout import build_layout
from pulsesmith.model.loadable.structure import adopt_structure, compute_structure_hash, find_structure_difference
from pulsesmith.testing.parameters import generate_variant
from tests.support.loadable import LOADABLE_MODELS
from tests.support.models import make_gates_model


def edit_model(model, edit_document):
    document = model.model_dump(mode="json", by_alias=True)
    edit_document(document)
    return Model.model_validate(document)


def test_block_has_the_documented_header_fields_and_crc():
    model = make_gates_model(widths=(20, 2, 1, 1, 3, 8))
    block, layout = encode_block(model), build_layout(model)
    hashes = int(compute_structure_hash(model), 16), int(model.hash, 16)
    assert struct.unpack_from("<4s2I2Q", block) == (b"PSDP", 1, len(block) // 4, *hashes)
    assert block[-4:] == zlib.crc32(block[:-4]).to_bytes(4, "little")
    rows = np.frombuffer(block, "<i2", 8 * 8, 4 * layout["weights_0"].offset).reshape(8, 8)
    assert rows.tolist() == [[*row, 0] for row in model.layers[0].weights]
    knots = np.frombuffer(block, "<i4", 64, 4 * layout["cut_knots"].offset).tolist()
    assert knots == [*model.decision.cut.knots, *model.decision.cut.knots[-1:] * 55]


@pytest.mark.parametrize("name", LOADABLE_MODELS)
def test_all_models_of_a_structure_share_its_hash_layout_and_bounds(name):
    model = LOADABLE_MODELS[name]()
    for seed in range(4):
        variant = generate_variant(model, seed, is_extreme=seed > 1)
        assert variant.hash != model.hash
        assert compute_structure_hash(variant) == compute_structure_hash(model)
        assert build_layout(variant) == build_layout(model)
        assert compute_layer_bounds(variant) == compute_layer_bounds(model)
        for bounds, sums in zip(compute_layer_bounds(model), compute_sum_ranges(variant), strict=True):
            assert bounds.sum_range.contains(sums)


def test_cut_and_calibration_are_optional_parameters():
    model = make_gates_model()
    uncut_model = edit_model(model, lambda document: document["decision"].update(cut=None))
    calibration = {"kevee_per_charge": 0.25, "offset_kevee": 3}
    calibrated_model = edit_model(model, lambda document: document.update(calibration=calibration))
    assert find_structure_difference(uncut_model, calibrated_model) is None
    assert not read_parameters(uncut_model)["cut_knots"].any()
    assert [read_parameters(item)["has_calibration"] for item in (model, calibrated_model)] == [0, 1]


@pytest.mark.parametrize(
    ("edit_document", "expected_message"),
    [
        (lambda document: document.update(classes=["a", "b"]), "classes is ['a', 'b']; expected ['gamma', 'neutron']"),
        (lambda document: document["layers"][1].update(shift=16), "layers.1.shift is 16; expected 17"),
        (lambda document: document["features"].update(energy=(1, 2)), None),
        (lambda document: document.update(rejection=None), "rejection.saturation is absent; expected a number"),
    ],
)
def test_first_structural_difference_is_named(edit_document, expected_message):
    model = make_gates_model()
    edited_model = edit_model(model, edit_document)
    assert find_structure_difference(edited_model, model) == expected_message
    assert (compute_structure_hash(edited_model) == compute_structure_hash(model)) == (expected_message is None)


def test_model_with_small_weights_adopts_wide_words_but_not_the_reverse():
    wide_model = make_gates_model()
    small_parameters = {"weights": [[1] * 8] * 8, "biases": [0] * 8}
    narrow_model = edit_model(wide_model, lambda document: document["layers"][0].update(small_parameters))
    assert select_word_widths(narrow_model) != select_word_widths(wide_model)
    assert compute_structure_hash(adopt_structure(narrow_model, wide_model)) == compute_structure_hash(wide_model)
    with pytest.raises(PulsesmithError, match=r"word_widths\.\w+ is \d+; expected"):
        adopt_structure(wide_model, narrow_model)
