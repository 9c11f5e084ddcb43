"""Generated C, loaded into this process by `ps.compile`."""

import numpy as np
import pytest

import pulsesmith as ps
from pulsesmith.inference import backend
from pulsesmith.targets.host import firmware as firmware_module
from tests.support.models import (
    make_gates_model,
    make_spectrum_model,
)
from tests.support.requirements import require_tools
from tests.support.workloads import make_two_classes


def test_loaded_libraries_with_same_prefix_are_independent(tmp_path):
    first_model, second_model = make_spectrum_model(seed=1), make_spectrum_model(seed=2)
    firmwares = [ps.compile(ps.generate(model, "c", tmp_path)) for model in (first_model, second_model)]
    records = ps.random_records(first_model, 50)
    for model, firmware in zip((first_model, second_model), firmwares, strict=True):
        assert (firmware(records) == model.reference(records)).all()
        assert firmware.selftest() == 0


def test_loaded_firmware_accepts_any_array_layout(reference_model, tmp_path):
    firmware, records = ps.compile(ps.generate(reference_model, "c", tmp_path)), make_two_classes(20)["fast"]
    for array in (records.astype(float), records.astype(">i4"), np.asfortranarray(records), records.tolist()):
        assert (firmware(array) == reference_model.reference(records)).all()
    assert len(firmware(records[:0])) == 0
    with pytest.raises(ps.PulsesmithError, match="length of 255"):
        firmware(records[:, 1:])


@pytest.fixture(scope="module", params=[{"bits": 12}, {"bits": 16}, {"bits": 16, "signed": True}], ids=str)
def loaded_firmware(request, tmp_path_factory):
    require_tools("cc")
    return ps.compile(
        ps.generate(make_gates_model(hidden=(), **request.param), "c", tmp_path_factory.mktemp("compiled"))
    )


@pytest.mark.parametrize("dtype", [np.int16, np.uint16])
@pytest.mark.parametrize("threads", [1, 3])
def test_loaded_firmware_validates_16_bit_arrays_like_reference(loaded_firmware, dtype, threads, monkeypatch):
    monkeypatch.setattr(firmware_module, "_MIN_BYTES_PER_THREAD", 1000)
    model, limits = loaded_firmware.model, np.iinfo(dtype)
    low, high = max(model.input.adc.range.low, limits.min), min(model.input.adc.range.high, limits.max)
    records = ps.random_records(model, 203).astype(int).clip(low, high).astype(dtype)
    for array in (records, records[::-2], records[5], records[:0]):
        assert np.array_equal(loaded_firmware(array, threads=threads), model.reference(array))
    for code in (code for code in (low - 1, high + 1) if limits.min <= code <= limits.max):
        for event, sample in ((0, 0), (202, records.shape[1] - 1)):
            invalid_records = records.copy()
            invalid_records[event, sample] = code
            with pytest.raises(ps.PulsesmithError, match=f"sample {sample} of event {event} is {code}, beyond"):
                loaded_firmware(invalid_records, threads=threads)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_loaded_firmware_rejects_invalid_thread_count(loaded_firmware, threads):
    with pytest.raises(ps.PulsesmithError, match="number of threads"):
        loaded_firmware(ps.random_records(loaded_firmware.model, 1), threads=threads)
    with pytest.raises(ps.PulsesmithError, match="number of threads"):
        backend.select_classifier(loaded_firmware.model, 0, threads)
