"""The model file: its keys, its hash and its validation."""

import json
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.model import Decision
from tests.support.models import make_spectrum_model
from tests.support.paths import FIXTURES
from tests.support.shapes import MODELS
from tests.support.stream_inputs import STREAM_MODELS


@pytest.mark.parametrize("name", sorted(path.name.partition(".")[0] for path in FIXTURES.glob("*.bits.json")))
def test_released_model_file_keeps_hash_and_results(name, tmp_path):
    model = ps.load(FIXTURES / f"{name}.json")
    expected = json.loads((FIXTURES / f"{name}.bits.json").read_text())
    assert model.hash == expected["hash"]
    assert model.training.held_out.events == expected["held_out_events"]
    for classifier in (model.reference, ps.compile(ps.generate(model, "c", tmp_path))):
        assert list(map(list, classifier(expected["records"]).tolist())) == expected["results"]


@pytest.mark.parametrize("block_count", [1, 37])
@pytest.mark.parametrize("name", ["front-end", "fir-restorer"])
def test_released_front_end_keeps_events_and_counts(name, block_count):
    expected = json.loads((FIXTURES / f"format1-{name}.bits.json").read_text())
    stream, words = ps.Stream(ps.load(FIXTURES / f"format1-{name}.json")), np.concatenate(expected["stream"])
    events = np.concatenate([stream.push(block) for block in np.array_split(words, block_count)])
    assert list(map(list, events.tolist())) == expected["events"]
    assert {key: np.array(getattr(stream.counts, key)).tolist() for key in expected["counts"]} == expected["counts"]


def test_save_and_load_round_trip(reference_model, tmp_path):
    reference_model.save(tmp_path / "m.json")
    assert ps.load(tmp_path / "m.json") == reference_model


def test_hash_excludes_training_metadata(reference_model):
    assert reference_model.model_copy(update={"training": None}).hash == reference_model.hash
    assert (
        reference_model.model_copy(update={"decision": Decision(kind="margin", shift=29, unit=1)}).hash
        != reference_model.hash
    )


@pytest.mark.parametrize(
    ("path", "value", "expected_message"),
    [
        (["version"], 2, "later version"),
        (["version"], "1", "format version is '1'; expected 1"),
        (["format"], "other", "not a pulsesmith model"),
        (["surprise"], 1, "surprise is 1: unknown key"),
        (["classes"], ["one"], "single class, 'one'"),
        (["input"], {}, "required key input.record_length is missing"),
        (["conditioning", "area"], 32_767, "conditioning.area is 32767.*overflow"),
        (["conditioning", "window", "start"], 1, "conditioning.window covers samples 1:257, past the record's 256"),
        (["conditioning", "window", "summed"], 2, "window.summed is 2; the maximum is window.decimation, 1"),
        (["conditioning", "baseline", "length"], 12, "baseline.length is 12.*power of two"),
        (["features", "size"], 512, "weights has 129 columns|overflow"),
        (["features", "lowest"], 1, "features.lowest is 1; expected 2 to 64"),
        (["layers"], [], r"layers has the activations \[\]"),
        (["layers", 0, "biases"], [1, 2], "layers.0: weights has 1 rows; expected 2"),
        (["layers", 0, "weights", 0, 5], 40_000, "layers.0.weights.0.5 is 40000.*32767"),
        (["decision", "shift"], 30, "decision.shift is 30.*numerator"),
        (["decision", "shift"], 31, "decision.shift is 31.*30"),
    ],
)
def test_load_reports_invalid_key_and_value(path, value, expected_message, tmp_path):
    document = parent = json.loads(make_spectrum_model().to_json())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(ps.PulsesmithError, match=expected_message):
        ps.load(tmp_path / "m.json")


# Each Python attribute whose key in the model file differs: a model that has it, its path, and the key.
ALIASED_KEYS = {
    "is_selected": ("released", ["training", "candidates", 4], "chosen"),
    "max_score_error": ("released", ["training", "held_out"], "largest_score_error"),
    "max_shift": ("front-end", ["conditioning", "alignment"], "reach"),
    "samples_per_point": ("front-end", ["conditioning", "window"], "summed"),
    "reacquire_timeout": ("front-end", ["front_end"], "patience"),
    "invert_msb": ("left-justified", ["front_end", "coding"], "flip"),
    "bin_count": ("lowest-bins", ["features"], "lowest"),
    "rounding_mode": ("mlp-imported", ["layers", 0], "ties"),
    "peak_tap_index": ("fir-plain", ["decision"], "lead"),
}


@pytest.mark.parametrize("attribute", ALIASED_KEYS)
def test_file_uses_released_key_and_rejects_attribute_name(attribute, tmp_path):
    model_name, path, key = ALIASED_KEYS[attribute]
    factories = MODELS | STREAM_MODELS | {"released": lambda: ps.load(FIXTURES / "format1-front-end.json")}
    text = factories[model_name]().to_json()
    assert f'"{attribute}"' not in text

    document = json.loads(text)
    parent = reduce(getitem, path, document)
    parent[attribute] = parent[key]
    (tmp_path / "both.json").write_text(json.dumps(document))
    del parent[key]
    (tmp_path / "renamed.json").write_text(json.dumps(document))
    with pytest.raises(ps.PulsesmithError, match=f"{attribute} is .*: unknown key"):
        ps.load(tmp_path / "both.json")
    with pytest.raises(ps.PulsesmithError, match=f"{attribute} is .*: unknown key|{key} is missing"):
        ps.load(tmp_path / "renamed.json")


def test_every_alias_of_the_stages_is_tested():
    attribute_schemas, key_schemas = (ps.Model.model_json_schema(by_alias=flag)["$defs"] for flag in (False, True))
    aliased_attributes = {
        attribute
        for name, schema in attribute_schemas.items()
        for attribute in schema.get("properties", {})
        if attribute not in key_schemas[name]["properties"]
    }
    assert aliased_attributes == set(ALIASED_KEYS)
