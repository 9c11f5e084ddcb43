"""The cache of Yosys's results."""

import pytest

from pulsesmith import PulsesmithError
from pulsesmith.targets.zynq.vhdl import yosys
from tests.support.requirements import require_tools

DESIGN = "module top (input [5:0] bits, output parity); assign parity = ^bits; endmodule"


@pytest.mark.slow
def test_unchanged_design_is_synthesized_once(monkeypatch, tmp_path):
    require_tools("yosys")
    runs, run_steps = [], yosys.run_steps
    monkeypatch.setattr(yosys, "run_steps", lambda *arguments: runs.append(1) or run_steps(*arguments))
    for name in ("first", "second"):
        assert yosys.count_resources(DESIGN, "top", tmp_path / name).lut == 1
        assert "LUT6" in (tmp_path / name / yosys.NETLIST_FILE).read_text()
    assert len(runs) == 1
    with pytest.raises(PulsesmithError, match="top does not synthesize"):
        yosys.count_resources(DESIGN.replace("^", "?"), "top", tmp_path / "edited")
