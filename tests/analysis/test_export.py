"""N42, SPE and ROOT files read back with the same counts."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import SpecUtils
import uproot

import pulsesmith as ps

NAMESPACE = {"": "http://physics.nist.gov/N42/2011/N42"}


def list_children(element):
    return " ".join(child.tag.partition("}")[2] for child in element)


def read_spectrum_file(path):
    file = SpecUtils.SpecFile()
    file.loadFile(str(path), SpecUtils.ParserType.Auto)
    return file


def test_n42_reads_back_with_the_same_counts_times_and_calibration(analysis, tmp_path):
    analysis.save(tmp_path / "run.n42")
    measurements = read_spectrum_file(tmp_path / "run.n42").measurements()
    assert len(measurements) == 4
    for measurement in measurements:
        is_background = measurement.sourceType() == SpecUtils.SourceType.Background
        spectra, run = analysis.spectra, analysis.background if is_background else analysis
        expected_counts = (spectra.background_counts if is_background else spectra.counts)[measurement.detectorName()]
        assert measurement.gammaCounts() == list(expected_counts)
        assert measurement.liveTime() == pytest.approx(run.live_time_s, abs=1e-6)
        assert measurement.calibrationCoeffs()[:2] == pytest.approx([spectra.first_edge, spectra.bin_width])


def test_n42_has_the_elements_that_its_schema_requires(analysis, tmp_path):
    analysis.save(tmp_path / "run.n42")
    root = ElementTree.parse(tmp_path / "run.n42").getroot()
    assert re.search(r"RadInstrumentInformation( RadDetectorInformation)+ EnergyCalibration", list_children(root))
    for measurement in root.findall("RadMeasurement", NAMESPACE):
        assert re.match(r"MeasurementClassCode StartDateTime RealTimeDuration Spectrum", list_children(measurement))
    identifiers = [element.get("id") for element in root.iter() if element.get("id")]
    references = {value for element in root.iter() for name, value in element.items() if name.endswith("Reference")}
    assert len(set(identifiers)) == len(identifiers)
    assert references <= set(identifiers)
    assert float(root.find(".//CountData", NAMESPACE).text) == analysis.counts["neutron"]
    remarks = dict(remark.text.partition("=")[::2] for remark in root.iterfind(".//Spectrum/Remark", NAMESPACE))
    assert float(remarks["neutron.rate_hz"]) == pytest.approx(analysis.rates["neutron"].value_hz, rel=1e-5)


def test_spe_has_the_gamma_spectrum(analysis, tmp_path):
    analysis.save(tmp_path / "run.spe")
    text = (tmp_path / "run.spe").read_text()
    counts = [int(value) for value in text.partition("$DATA:")[2].partition("$")[0].split()[2:]]
    assert counts == list(analysis.spectra.counts["gamma"])
    assert "neutron.rate_hz=" in text


def test_root_has_histograms_and_rates(analysis, tmp_path):
    analysis.save(tmp_path / "run.root")
    with uproot.open(tmp_path / "run.root") as root:
        assert root["spectrum_neutron"].values().tolist() == list(analysis.spectra.counts["neutron"])
        assert np.array_equal(root["psd"].values(), analysis.psd.counts)
        assert root["rates"]["value_hz"].array().tolist() == [rate.value_hz for rate in analysis.rates.values()]


@pytest.mark.parametrize("suffix", [".json", ".n42", ".spe", ".root"])
def test_only_an_earlier_output_is_replaced(analysis, tmp_path, suffix):
    path = tmp_path / f"run{suffix}"
    analysis.save(path)
    analysis.save(path)
    path.write_text("notes")
    with pytest.raises(ps.PulsesmithError, match="--force"):
        analysis.save(path)
    assert path.read_text() == "notes"


def test_class_names_cannot_inject_markup(pool, tmp_path):
    model = ps.Model(**dict(pool.model) | {"classes": ("<a> $DATA:", 'b"/;1'), "training": None})
    analysis = ps.analyze(model, pool.gammas[:100], live_time=1, output=tmp_path / "run.n42")
    assert [m.detectorName() for m in read_spectrum_file(tmp_path / "run.n42").measurements()] == [
        "class0__a___DATA_",
        "class1_b___1",
    ]
    analysis.save(tmp_path / "run.spe")
    assert (tmp_path / "run.spe").read_text().count("$DATA:") == 1
