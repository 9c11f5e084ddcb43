"""The style and the assertions of the generated VHDL."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import pulsesmith as ps
from pulsesmith.codegen.vhdl.block import render_units
from tests.support.models import (
    add_front_end,
    add_restorer,
    make_fir_model,
    make_gates_model,
    make_mlp_model,
    make_spectrum_model,
)
from tests.support.paths import ROOT
from tests.support.requirements import require_tools

# After a reset, it writes WRITE_COUNT words to a FIFO of two words, and then reads READ_COUNT words.
FIFO_BENCH = """
library ieee;
  use ieee.std_logic_1164.all;

entity bench is
  generic (WRITE_COUNT, READ_COUNT : natural; DEPTH_BITS : natural := 1);
end entity bench;

architecture simulation of bench is
  signal clk, reset   : std_logic := '0';
  signal wr_en, rd_en : boolean;
begin
  fifo : entity work.psd_fifo
    generic map (WIDTH => 4, DEPTH_BITS => DEPTH_BITS)
    port map (clk => clk, reset => reset, wr_en => wr_en, wr_data => x"0", rd_en => rd_en);

  drive_inputs : process is
  begin
    for index in 0 to WRITE_COUNT + READ_COUNT loop
      reset <= '1' when index = 0 else '0';
      wr_en <= index > 0 and index <= WRITE_COUNT;
      rd_en <= index > WRITE_COUNT;
      clk   <= '0', '1' after 4 ns;
      wait for 8 ns;
    end loop;
    wait;
  end process drive_inputs;
end architecture simulation;
"""


@pytest.fixture(scope="module")
def generated_files(tmp_path_factory):
    """One file of each design unit, and several of those whose text differs much between models."""
    fir_model, files = make_fir_model(taps=4, peak_tap_index=1), {}
    mlp_model = make_mlp_model(points=12, baseline=None, classes=("a", "b"), polarity="negative", hidden=(3,), bits=10)
    cores = [
        (add_restorer(fir_model), {"samples_per_clock": 2}),
        (add_restorer(fir_model), {}),
        (fir_model, {"multipliers": "logic"}),
        (add_front_end(mlp_model), {"multipliers": "logic", "samples_per_clock": 2}),
        (make_gates_model(hidden=(2,), edge=2), {"samples_per_clock": 2, "loadable": True}),
        (make_spectrum_model(size=64, bin_count=3), {}),
        (fir_model, {"loadable": True}),
    ]
    for index, (model, options) in enumerate(cores):
        for path in ps.generate(model, "vhdl", tmp_path_factory.mktemp("core"), **options).glob("*.vhd"):
            files.setdefault((path.name, path.stem.endswith(("pkg", "correlators", "discriminator")) and index), path)
    assert len(files) > 40
    return list(files.values())


@pytest.mark.slow
def test_generated_vhdl_passes_style_check(generated_files):
    command = [Path(sys.executable).with_name("vsg"), "-c", ROOT / "vsg.yaml", "-ap", "-p", "1", "-of", "syntastic"]
    process = subprocess.run([*command, "-f", *generated_files], capture_output=True, text=True)
    assert process.stdout == ""
    assert process.returncode == 0


def test_every_reset_is_synchronous_std_logic(generated_files):
    text = "".join(path.read_text() for path in generated_files)
    assert set(re.findall(r"\breset +: in +(\w+)", text)) == {"std_logic"}
    assert set(re.findall(r"process \((.*)\)", text)) <= {"clk", "aclk", "all"}


@pytest.mark.parametrize(
    ("generics", "expected_message"),
    [
        ("WRITE_COUNT=2 READ_COUNT=2", None),
        ("WRITE_COUNT=3 READ_COUNT=0", "FIFO overflow: wr_en is true while all 2 words are in use"),
        ("WRITE_COUNT=2 READ_COUNT=3", "FIFO underflow"),
        ("WRITE_COUNT=0 READ_COUNT=0 DEPTH_BITS=17", "DEPTH_BITS is 17; the maximum is 16"),
    ],
)
def test_fifo_assertions_stop_simulation(generics, expected_message, tmp_path):
    require_tools("ghdl")
    fifo = render_units({"name": "psd", "model": make_fir_model()}, "common/fifo")["fifo"]
    (tmp_path / "bench.vhd").write_text(fifo + FIFO_BENCH)
    command = ["ghdl", "-c", "--std=08", "bench.vhd", "-r", "bench", *(f"-g{generic}" for generic in generics.split())]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert bool(process.returncode) == bool(expected_message)
    assert (expected_message or "") in process.stdout + process.stderr
