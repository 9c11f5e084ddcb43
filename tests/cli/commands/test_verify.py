"""The command `verify`."""

import json
import re
from pathlib import Path

import pytest


@pytest.mark.usefixtures("input_files")
def test_mismatch_sets_the_exit_status(cli):
    assert cli("verify out").status == 0
    source_path = Path("out/psd.c")
    source, replacement_count = re.subn(r"(#define \w*AREA\w* )3", r"\g<1>2", source_path.read_text())
    assert replacement_count == 1
    source_path.write_text(source)
    assert "NOT bit-exact" in cli("verify out").out
    result = cli("verify out fast.npy --json")
    assert result.status == 1
    assert json.loads(result.out)["bit_exact"] is False
