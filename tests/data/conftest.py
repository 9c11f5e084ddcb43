import pytest

import pulsesmith as ps
from pulsesmith.data.readers import abcd, chained, headerless, text
from pulsesmith.data.readers.arrays import discovery
from pulsesmith.data.readers.oscilloscopes import segments


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run each test in its temporary directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read_content(tmp_path):
    """A function that writes bytes or text to a file and reads it. The default name does not indicate a format."""

    def write_and_read(content, name="run.dat", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ps.read(tmp_path / name, **options)

    return write_and_read


@pytest.fixture(params=[None, 1000], ids=["one chunk", "small chunks"])
def chunk_size(request, monkeypatch):
    """Run the test with the default chunk size, and with one that splits a small file into many chunks."""
    for module in (abcd, discovery, chained, headerless, segments, text) if request.param else ():
        monkeypatch.setattr(module, "CHUNK_BYTES", 3000 if module is text else request.param)
