from pathlib import Path

import pytest

from pulsesmith.data.readers import registry
from tests.support.archives import MODEL, STATION_MODEL, write_archive_file


@pytest.fixture(autouse=True)
def archive(cli):
    """Two model files, and twelve LAGO files that start three hours apart."""
    MODEL.save("m.json")
    STATION_MODEL.save("station.json")
    Path("lago").mkdir()
    for file_index in range(12):
        write_archive_file(file_index)


@pytest.fixture
def opened_files(monkeypatch):
    """The names of the files that this process reads."""
    file_names, original_function = [], registry.open_data_file

    def record_file_name(path, selection):
        file_names.append(path.name)
        return original_function(path, selection)

    monkeypatch.setattr(registry, "open_data_file", record_file_name)
    return file_names
