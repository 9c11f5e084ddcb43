"""`import` and `verify --qkeras`, on networks that Keras saved."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.training.qkeras.process import WORKER
from tests.support.paths import FIXTURES, SUPPORT
from tests.support.requirements import require_tools, skip_or_fail

pytestmark = pytest.mark.slow

RECORDS = np.random.default_rng(1).integers(0, 1024, (500, 12))
DIGITIZER = "--sample-rate 40MHz --adc-bits 10"
OPTIONS = {"classes": "a,b,c", "sample_rate": "40MHz", "adc_bits": 10, "input_scale": "1/256", "baseline": 512}
TWO_CLASS_FILES = ["sigmoid.h5", "two_outputs.h5", "two_clipped.h5"]
THREE_CLASS_FILES = [
    *(f"{name}.{suffix}" for name in ("plain", "pruned", "functional") for suffix in ("h5", "keras")),
    *(f"{name}.h5" for name in ("dead_unit", "flattened", "coarse_input", "fine_input", "rescaled", "few_bits")),
    *(f"{name}.h5" for name in ("plain_relu", "signed_hidden", "one_layer")),
]


@pytest.fixture(scope="module")
def network_directory(tmp_path_factory):
    if not find_spec("qkeras"):
        skip_or_fail("the extra qkeras is not installed")
    directory = tmp_path_factory.mktemp("networks")
    np.save(directory / "records.npy", RECORDS)
    process = subprocess.run([sys.executable, SUPPORT / "qkeras_networks.py", directory], capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    return directory


def import_network(file, **overrides):
    return ps.import_qkeras(file, **OPTIONS | overrides)


def open_edited_copy(file, copy_path):
    import h5py

    return h5py.File(shutil.copy(file, copy_path), "r+")


@pytest.mark.parametrize("name", THREE_CLASS_FILES + TWO_CLASS_FILES)
def test_import_reproduces_keras_logits(network_directory, name):
    model = import_network(network_directory / name, classes="a,b" if name in TWO_CLASS_FILES else "a,b,c")
    logits = np.load((network_directory / name).with_suffix(".npy")).astype(float)
    expected = np.diff(logits) if logits.shape[1] == 2 else logits
    assert len(np.unique(expected)) > 10
    assert (model.compute_activations(model.conditioning(RECORDS))[-1] / model.decision.unit == expected).all()
    labels = logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(axis=1)
    assert (model.reference(RECORDS)["label"] == labels).all()
    verification = ps.verify(model, RECORDS, random=100, qkeras=network_directory / name)
    assert verification
    assert "points times 1/256;" in verification.ran_on


@pytest.mark.parametrize("name", THREE_CLASS_FILES[:6])
def test_import_reproduces_logits_of_tensorflow_2_19_files(name, tmp_path):
    if not find_spec("qkeras"):
        skip_or_fail("the extra qkeras is not installed")
    shutil.unpack_archive(FIXTURES / "qkeras-tensorflow-2.19.tar.xz", tmp_path)
    model = import_network(tmp_path / name)
    logits = model.compute_activations(model.conditioning(RECORDS))[-1] / model.decision.unit
    np.testing.assert_array_equal(logits, np.load((tmp_path / name).with_suffix(".npy")))


def test_import_accepts_numeric_class_names(network_directory):
    assert import_network(network_directory / "plain.h5", classes=np.arange(3)).classes == ("0", "1", "2")


def test_verify_compares_wide_sums_in_float64(network_directory):
    model = import_network(network_directory / "wide.h5", input_scale="2^-10", baseline=None)
    verification = ps.verify(model, qkeras=network_directory / "wide.h5")
    assert verification
    assert "float64" in verification.ran_on
    assert "other logits for 0 " not in verification.ran_on


@pytest.mark.parametrize(
    ("file", "layout"),
    [
        ("water-cherenkov/mute.npy", "--sample-rate 40MHz --baseline 50"),
        (
            "clyc/clyc200.csv",
            "--sample-rate 100MHz --polarity negative --baseline 0:32 --window 60:1260 --decimation 100 "
            "--record-length 2048",
        ),
    ],
)
def test_imported_model_and_firmware_match_qkeras_on_measured_pulses(network_directory, data, cli, file, layout):
    require_tools("cc")
    network = network_directory / "wide.h5"
    import_result = cli(f"import -o m.json --classes a,b,c --adc-bits 10 --input-scale 1/256 {layout}", network)
    assert (import_result.status, import_result.err) == (0, "")
    assert cli("generate m.json --target c -o firmware").status == cli("verify firmware", data / file).status == 0
    for source in ("m.json", "firmware"):
        verify_result = cli(f"verify {source} --json --qkeras", network, data / file)
        verification = json.loads(verify_result.out)
        assert (verify_result.status, verification["mismatches"], verification["given_events"]) == (
            0,
            0,
            len(ps.read(data / file)),
        )
        assert verification["also_compared"]["rows of logits"] == verification["events"] > verification["given_events"]


def test_import_applies_conditioning_options(network_directory):
    records = np.full((len(RECORDS), 40), 100)
    records[:, 10:34:2] = 100 - (RECORDS - 512)
    options = {"polarity": "Negative", "window": (10, 34), "decimation": 2, "signed": True, "adc_bits": 12}
    logits = np.sort(np.load(network_directory / "plain.npy"))
    for baseline in (100, (36, 40)):
        model = import_network(
            network_directory / "plain.h5", baseline=baseline, record_length=40, input_scale=2**-8, **options
        )
        assert (model.reference(records)["score"] / model.decision.unit == logits[:, 2] - logits[:, 1]).all()


@pytest.mark.parametrize("layer", [0, 1])
@pytest.mark.parametrize("key", ["weights", "biases", "shift"])
def test_verify_detects_modified_model(network_directory, cli, layer, key):
    document = json.loads(import_network(network_directory / "plain.h5").to_json())
    layer_fields = document["layers"][layer]
    values, index = {
        "weights": (layer_fields["weights"][0], 1),
        "biases": (layer_fields["biases"], 1),
        "shift": (layer_fields, "shift"),
    }[key]
    values[index] += 1
    Path("m.json").write_text(json.dumps(document))
    verify_result = cli("verify m.json --qkeras", network_directory / "plain.h5")
    assert verify_result.status == 1
    assert "NOT bit-exact" in verify_result.out


def test_verify_detects_modified_network(network_directory, tmp_path):
    with open_edited_copy(network_directory / "plain.h5", tmp_path / "changed.h5") as file:
        file["model_weights/q_dense/q_dense/kernel:0"][3, 3] += 1 / 32
    verification = ps.verify(import_network(network_directory / "plain.h5"), qkeras=tmp_path / "changed.h5")
    assert not verification
    assert verification.mismatches > 100


def test_import_writes_no_file_if_verification_fails(network_directory, cli, monkeypatch):
    def round_halves_up(shift, limits):
        return {"shift": shift, "limits": limits}

    monkeypatch.setattr("pulsesmith.training.qkeras.conversion._build_requantization_fields", round_halves_up)
    import_result = cli(
        f"import -o m.json --classes a,b,c {DIGITIZER} --input-scale 1/256", network_directory / "plain.h5"
    )
    assert import_result.status == 1
    assert "QKeras does not agree" in import_result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("float.h5", r"'out' \(Dense\): the weights are floats"),
        ("float_bias.h5", "bias_quantizer"),
        ("batch_norm.h5", r"\(BatchNormalization\): the scales are floats"),
        ("lambda.h5", r"\(Lambda\): the layer contains code"),
        ("lambda.keras", r"\(Lambda\): the layer contains code"),
        ("tanh.h5", "quantized_tanh"),
        ("leaky.h5", "negative_slope=0.25"),
        ("auto.h5", "not powers of two"),
        ("odd_alpha.h5", "weights need 2. bits"),
        ("many_bits.h5", "'fat' .* weights need 20 bits"),
        ("no_activation.h5", "needs an activation"),
        ("symmetric.h5", "symmetric=0"),
        ("sigmoids.h5", "a sigmoid is unsupported at this position"),
        ("odd_rescaling.h5", "Rescaling.* power of two"),
        ("branched.h5", "must be applied once"),
        ("not_finite.h5", "not all finite"),
        ("constant.h5", "quantize to zero"),
        ("weights_only.h5", "save_weights"),
        ("records.npy", "not a Keras"),
        ("absent.h5", "cannot read"),
        (".", "is a directory"),
    ],
)
def test_import_rejects_unsupported_network(network_directory, name, message):
    with pytest.raises(ps.PulsesmithError, match=message):
        import_network(network_directory / name)


@pytest.mark.parametrize("name", ["plain.h5", "plain.keras"])
def test_import_rejects_truncated_file(network_directory, name, tmp_path):
    (tmp_path / name).write_bytes((network_directory / name).read_bytes()[:-3000])
    with pytest.raises(ps.PulsesmithError, match="truncated"):
        import_network(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes a,b", "--classes lists 2 classes, but"),
        ("--input-scale 1/1023", "the nearest is 1/1024"),
        ("--input-scale 0", "must be from"),
        ("--input-scale 1/0", "--input-scale must be a number"),
        ("--input-scale 1/256 --window 0:20", "20 points, but the network takes 12"),
        ("--input-scale 1/256 --record-length 10", "past the record's 10"),
        ("--baseline 0:3", "power of two"),
        ("--baseline 2000", "beyond the range"),
        ("--baseline mean", "--baseline takes"),
        ("--adc-bits 20", "less than or equal to 16"),
        ("", "--input-scale 1/1024"),
    ],
)
def test_import_reports_invalid_option_in_one_line(network_directory, cli, options, message):
    import_result = cli(
        f"import -o m.json --classes a,b,c {DIGITIZER} {options}", network_directory / "coarse_input.h5"
    )
    assert import_result.status == 1
    assert message in import_result.err
    assert import_result.err.count("\n") == 1
    assert not Path("m.json").exists()


def test_verify_rejects_model_of_other_kind_or_size(network_directory):
    with pytest.raises(ps.PulsesmithError, match="needs a dense network on samples"):
        ps.verify(FIXTURES / "format1-linear.json", qkeras=network_directory / "plain.h5")
    with pytest.raises(ps.PulsesmithError, match="12 inputs and 2 classes, but the model has 12 and 3"):
        ps.verify(import_network(network_directory / "plain.h5"), qkeras=network_directory / "sigmoid.h5")


def test_import_executes_no_code_from_file(network_directory, tmp_path):
    marker = tmp_path / "ran"

    def write_modified_network(layer, key, value):
        with open_edited_copy(network_directory / "plain.h5", tmp_path / "changed.h5") as file:
            document = json.loads(file.attrs["model_config"])
            document["config"]["layers"][layer]["config"][key] = value
            file.attrs["model_config"] = json.dumps(document)
        return tmp_path / "changed.h5"

    call = {"module": "os", "class_name": "mkdir", "config": {"path": str(marker)}}
    for value in (
        f"quantized_relu(open('{marker}', 'w'))",
        f"np.save('{marker}', 1)",
        "set_internal_sigmoid('x')",
        call,
    ):
        with pytest.raises(ps.PulsesmithError, match="QActivation"):
            import_network(write_modified_network(2, "activation", value))
    assert import_network(write_modified_network(1, "kernel_initializer", call)) == import_network(
        network_directory / "plain.h5"
    )
    assert not list(tmp_path.glob("ran*"))


def test_worker_isolates_tensorflow_and_restarts(network_directory, cli):
    WORKER.stop()
    Path("qkeras.py").write_text("raise SystemExit('a script of the user')")
    command = f"import -o m.json --classes a,b,c {DIGITIZER}"
    assert cli(command, network_directory / "plain.h5").status == 0
    with open_edited_copy(network_directory / "plain.h5", "corrupt.h5") as file:
        del file["model_weights/q_dense"]
    failed_result = cli(command, "corrupt.h5")
    assert failed_result.status == 1
    assert "QKeras failed" in failed_result.err
    assert failed_result.err.count("\n") == 1
    assert cli(command, network_directory / "plain.h5").status == 0
    assert "qkeras" not in sys.modules
