"""Tests of the supported text encodings."""

import pytest

from pulsesmith.data.readers import text
from pulsesmith.errors import PulsesmithError

HEADER = "label,s0,s1,s2,s3,s4,s5,s6,s7\n"
ROW = f"gamma{',1000' * 8}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("first_label", ["gamma", "müon"])
def test_non_ascii_labels_beyond_the_first_64_kib_are_decoded(read_content, encoding, first_label):
    labels = [first_label] * 3000 + ["électron"]
    content = HEADER + "".join(f"{label}{',1000' * 8}\n" for label in labels)
    assert read_content(content.encode(encoding)).labels.tolist() == labels


def test_corrupt_utf_16_is_rejected(read_content):
    content = (HEADER + f"gamma{',1000' * 8}\n" * 3000).encode("utf-16")
    with pytest.raises(PulsesmithError, match="not valid UTF-16"):
        read_content(content[:-10] + b"\0\xd8" + content[-10:])


@pytest.mark.parametrize(("encoding", "label"), [("utf-8", "中子"), ("utf-16", "中😀"), ("cp1252", "électron")])
def test_non_ascii_labels_after_the_first_chunk_are_decoded(read_content, monkeypatch, encoding, label):
    monkeypatch.setattr(text, "CHUNK_BYTES", 3001)
    content = HEADER + ROW * 300 + ROW.replace("gamma", label) * 300
    assert read_content(content.encode(encoding)).labels.tolist() == ["gamma"] * 300 + [label] * 300


@pytest.mark.parametrize(
    ("encoding", "title"), [("cp1250", "Měření ťuk"), ("cp1251", "Измерение ђ"), ("cp932", "測定データ、連続記録")]
)
def test_title_in_a_windows_code_page_is_skipped(read_content, encoding, title):
    assert read_content(f"{title}\n{HEADER}{ROW * 3}".encode(encoding)).labels.tolist() == ["gamma"] * 3


def test_file_with_two_encodings_is_rejected(read_content):
    row = ROW.replace("gamma", "müon")
    with pytest.raises(PulsesmithError, match="the bytes fc are not valid UTF-8"):
        read_content((HEADER + row * 3000).encode() + row.encode("cp1252"))
